"""Writes the folder that a run leaves on disk, and reads it back."""

import fcntl
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from pydantic import Field, JsonValue, TypeAdapter

from secmig.records import trial_lines
from secmig.records.columns import Column, of_kind
from secmig.records.errors import InputError
from secmig.records.factors import Scalar
from secmig.records.files import read_side_file, store, warn
from secmig.records.trial import Record, Series, Trial

FORMAT = 3
#: This folder of a run keeps the files of the study's own workloads and tunnels.
FILES = "files"

_COLUMNS = TypeAdapter(list[Column])
_SOFTWARE = TypeAdapter(dict[str, str])


class Split(Record):
    """Records how a sharded run divided its study. Cells and groups are named by digest."""

    #: Each group of cells that are compared with each other goes to this shard, counted from 1.
    groups: dict[str, int]
    #: A run begun in format 1 gave each shard every Nth trial, from its cells in this order.
    dealt: list[str]


class Gate(Record):
    """Holds the options of `--fail-over`, with the records' own names for columns."""

    by: str
    baseline: str
    tolerance_pct: float
    metrics: tuple[str, ...]
    per: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


class Goal(Record):
    """Says when a run that repeats its cells until they are decided may stop."""

    precision_pct: float | None = None
    #: This covers the trials of the whole run, over all its resumes.
    budget_s: float | None = None
    gate: Gate | None = None


class Manifest(Record):
    format: int = FORMAT
    #: This is the `run` column. Each folder has its own, but the shards of a study share one.
    run: str
    study: str
    description: str
    kind: str
    repeats: int
    #: Null where every cell gets `repeats` trials and no more.
    goal: Goal | None = None
    #: This much of the goal's budget had been used at the start of the latest repeat, or its end.
    spent_s: float = 0
    shard: tuple[int, int] = (1, 1)
    split: Split | None = None
    #: This folder is to hold this many trials. Release 0.1 did not record it.
    trials: int | None = None
    #: This changes with the study's design, and not with its layout or its repeats.
    fingerprint: str
    secmig_version: str
    started: str
    command: str


class Design(Record):
    """Records what a study measures. A run resumes only with a study that keeps all of it."""

    settings: dict[str, JsonValue]
    #: Each host in use has its settings here, except an SSH host, which may be any machine.
    hosts: dict[str, dict[str, JsonValue]]
    #: The cells are stored without their null factors.
    cells: list[dict[str, Scalar]]
    commands: dict[str, list[str]] = Field(default_factory=dict)
    #: The study's own workloads, tunnels and QEMU settings, with a digest for each file.
    parts: dict[str, dict[str, JsonValue]] = Field(default_factory=dict)


class Provenance(Record):
    host: str
    #: The type is `lab`, `nested` or `ssh`.
    type: str
    cpu: str
    cores: int
    memory_bytes: int
    kernel: str
    #: Each program that the host has maps to its version.
    versions: dict[str, str]
    limits: dict[str, Scalar]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest = path / "run.json"
        self._trials = path / "trials.jsonl"
        self._design = path / "design.json"
        self._columns = path / "columns.json"
        self._software = path / "software.json"
        self.study_path = path / "study.toml"
        #: Each trial maps to its latest attempt, as of the last reading of the records.
        self._latest: dict[str, int] = {}

    def holds_run(self) -> bool:
        return self._manifest.is_file()

    def manifest(self) -> Manifest:
        if not self.holds_run():
            raise InputError(f"{self.path} is not a run folder: it has no run.json")
        try:
            fields = json.loads(self._manifest.read_bytes())
            if fields["format"] > FORMAT:
                raise InputError(
                    f"{self.path} has format {fields['format']}, and this secmig reads up to "
                    f"{FORMAT}: upgrade secmig"
                )
            return Manifest.model_validate(fields)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"{self._manifest} is damaged: {error}") from error

    def attempts(self) -> list[Trial]:
        """Returns every record, including those that a retry has replaced."""
        return trial_lines.read(self._trials)

    def trials(self) -> list[Trial]:
        """Returns the latest attempt at each trial."""
        latest: dict[str, Trial] = {}
        for trial in self.attempts():
            if trial.attempt >= latest.get(trial.trial, trial).attempt:
                latest[trial.trial] = trial
        self._latest = {name: trial.attempt for name, trial in latest.items()}
        return list(latest.values())

    def rows(self) -> list[dict[str, Scalar]]:
        run = self.manifest().run
        return [trial.row(run) for trial in self.trials()]

    def columns(self) -> tuple[Column, ...]:
        """Returns the columns that the run was written with, or today's for format 1."""
        stored = read_side_file(self._columns, _COLUMNS.validate_json)
        return tuple(stored or of_kind(self.manifest().kind))

    def design(self) -> Design | None:
        return read_side_file(self._design, Design.model_validate_json)

    def software(self) -> dict[str, str]:
        """Returns the version or digest of each QEMU build and package that the run has used."""
        return read_side_file(self._software, _SOFTWARE.validate_json) or {}

    def spent_s(self) -> float:
        """Returns how long the run has taken so far, over all its resumes."""
        times_s = (float(trial.notes.get("trial_time_s") or 0) for trial in self.attempts())
        return max(sum(times_s), self.manifest().spent_s) if self.holds_run() else 0

    def series(self, trial: str, attempt: int | None = None) -> Series | None:
        """Returns the time series of an attempt, by default the trial's latest."""
        if attempt is None and trial not in self._latest:
            self.trials()
        path = self._series_path(trial, attempt or self._latest.get(trial, 1))
        return read_side_file(path, Series.model_validate_json)

    def provenance(self) -> list[Provenance]:
        hosts = []
        for path in sorted(self.path.glob("hosts/*.json")):
            host = read_side_file(path, Provenance.model_validate_json)
            if host and host.host == path.stem:
                hosts.append(host)
            elif host:
                warn(f"{path} is a copy of the file of {host.host}, and is passed over")
        return hosts

    def check_side_files(self) -> None:
        """Warns of each host file or time series that is damaged or stray."""
        self.provenance()
        for path in sorted(self.path.glob("series/*.json")):
            read_side_file(path, Series.model_validate_json)

    def log_path(self, name: str, attempt: int = 1) -> Path:
        return self.path / "logs" / f"{_stem(name, attempt)}.log"

    @contextmanager
    def writing(
        self,
        manifest: Manifest,
        study_text: str,
        design: Design | None = None,
        continues: str | None = None,
        files: Mapping[str, bytes] = {},
    ) -> Iterator[None]:
        """Starts a run here, or resumes one, as the folder's only writer.

        `continues` is the fingerprint of an earlier design that the caller has found this to keep.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        if not (self._trials.exists() or self.holds_run()) and any(self.path.iterdir()):
            raise InputError(f"{self.path} holds other files and no run: give an empty folder")
        with self._trials.open("ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another secmig run is writing to {self.path}") from None
            if self.holds_run():
                manifest = self._resumed(manifest, continues or manifest.fingerprint)
            # First, so that a split is on disk before the study that it came from is replaced.
            store(self._manifest, manifest.model_dump_json(indent=2))
            if design:
                store(self._design, design.model_dump_json())
            for name, content in files.items():
                # The originals may be private.
                (self.path / FILES).mkdir(mode=0o700, exist_ok=True)
                store(self.path / FILES / name, content)
            self._store_study(study_text.encode())
            declared = {
                column.name: column for column in (*self.columns(), *of_kind(manifest.kind))
            }
            store(self._columns, _COLUMNS.dump_json(list(declared.values()), indent=2))
            (self.path / "logs").mkdir(exist_ok=True)
            trial_lines.finish_last_line(self._trials)
            yield

    def add_trial(self, trial: Trial, series: Series | None) -> None:
        path = self._series_path(trial.trial, trial.attempt)
        if series:
            store(path, series.model_dump_json())
        else:
            # An interrupted try at the same attempt may have left one.
            path.unlink(missing_ok=True)
        trial_lines.append(self._trials, trial)
        self._latest[trial.trial] = trial.attempt

    def add_software(self, software: dict[str, str]) -> None:
        store(self._software, _SOFTWARE.dump_json(self.software() | software, indent=0))

    def note_progress(self, trials: int, spent_s: float) -> None:
        """Stores how many trials the folder is now to hold, so that a run cut short shows it."""
        manifest = self.manifest().model_copy(update={"trials": trials, "spent_s": spent_s})
        store(self._manifest, manifest.model_dump_json(indent=2))

    def add_provenance(self, provenance: Provenance) -> None:
        """Stores a host's description, merging its versions if it boots as both Xen and Linux."""
        path = self.path / "hosts" / f"{provenance.host}.json"
        if earlier := read_side_file(path, Provenance.model_validate_json):
            versions = earlier.versions | provenance.versions
            provenance = provenance.model_copy(update={"versions": versions})
        store(path, provenance.model_dump_json(indent=2))

    def _resumed(self, wanted: Manifest, fingerprint: str) -> Manifest:
        stored = self.manifest()
        if stored.fingerprint != fingerprint:
            raise InputError(
                f"{self.path} holds a run of a different study (see its study.toml): "
                "restore that study to resume, or give another --out"
            )
        if stored.shard != wanted.shard:
            raise InputError(
                f"{self.path} holds shard {stored.shard[0]}/{stored.shard[1]}: "
                "give each shard its own --out"
            )
        kept = ["run", "study", "started", "secmig_version", "spent_s"]
        if wanted.repeats < stored.repeats:
            kept += ["repeats", "trials"] if wanted.goal else ["repeats", "trials", "command"]
        return wanted.model_copy(
            update={name: getattr(stored, name) for name in kept} | {"format": FORMAT}
        )

    def _store_study(self, text: bytes) -> None:
        """Keeps the study's earlier texts beside it, the oldest as `study-1.toml`."""
        if self.study_path.exists():
            if (earlier := self.study_path.read_bytes()) == text:
                return
            names = (self.path / f"study-{number}.toml" for number in count(1))
            store(next(path for path in names if not path.exists()), earlier)
        store(self.study_path, text)

    def _series_path(self, trial: str, attempt: int) -> Path:
        return self.path / "series" / f"{_stem(trial, attempt)}.json"


def _stem(trial: str, attempt: int) -> str:
    return trial if attempt == 1 else f"{trial}-attempt-{attempt}"
