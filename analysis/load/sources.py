"""Reads run folders, CSV files and audits into one DataFrame, with what is known of their runs."""

import shutil
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd

from secmig.analysis.load import archives, audits, frames, settings, sheet, upgrades
from secmig.analysis.load.frames import Row, among, numbers
from secmig.records import columns
from secmig.records.errors import InputError, located
from secmig.records.proofs import EARLIER, WIRE, State, proofs
from secmig.records.run_folder import Manifest, Provenance, RunFolder
from secmig.records.trial import Series, Trial
from secmig.records.tunnel import tunnel_name
from secmig.records.units import MIB, show_size

MOST_RUN_BYTES = 512 * MIB


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    manifest: Manifest
    hosts: list[Provenance]
    recorded: int
    planned: int
    #: The archive that `folder` was unpacked from. Garbage-collecting `folder` deletes the copy.
    archive: Path | None = None


@dataclass(frozen=True)
class Sources:
    #: The latest attempt at each trial. Proofs that failed before are in `earlier_failed_proofs`.
    trials: pd.DataFrame
    runs: list[Run]
    #: The CSV files and audits.
    sheets: list[Path]
    warnings: list[str]
    #: Maps the resolved path of each source that holds exactly one run to that run's name.
    run_at: dict[Path, str]

    @property
    def short(self) -> list[tuple[str, int, int]]:
        """Lists each unfinished run, with its counts of recorded and of planned trials."""
        partial = unfinished(self.trials)
        named = {name for name, _, _ in partial}
        empty = [run for run in self.runs if run.planned and not run.recorded]
        return partial + [
            (run.manifest.run, 0, run.planned) for run in empty if run.manifest.run not in named
        ]

    @property
    def shortfall(self) -> str:
        return "; ".join(f"{held:,} of {planned:,} trials" for _, held, planned in self.short)

    def series(self, row: Row) -> Series | None:
        """Returns a trial's time series, or None if no run folder has it."""
        folders = [run.folder for run in self.runs if run.manifest.run == row["run"]]
        attempt = int(row.get("attempt") or 1)
        stored = (folder.series(str(row.get("trial")), attempt) for folder in folders)
        return next(filter(None, stored), None)

    def hosts(self, trials: pd.DataFrame) -> list[Provenance]:
        """Returns the provenance of the hosts that ran these trials. Only run folders record it."""
        places = trials.filter(["run", "route", "host"]).drop_duplicates()
        used = {
            (row["run"], name)
            for row in frames.rows(places)
            for name in str(row.get("route") or row.get("host")).split("->")
        }
        return [
            host for run in self.runs for host in run.hosts if (run.manifest.run, host.host) in used
        ]


def read(paths: Sequence[Path], time_unit: str | None = None) -> Sources:
    if not paths:
        raise InputError("give at least one run folder or CSV file")
    paths = list({path.resolve(): path for path in paths}.values())
    unpacked = [path for path in paths if not archives.is_archive(path)]
    sheets = [path for path in unpacked if not path.is_dir() or audits.files_at(path)]
    inferred: dict[str, str] = {}
    parts, runs, warnings, run_at = [], [], [], {}
    seen: set[tuple[object, ...]] = set()
    for path in paths:
        if path in sheets:
            alone = sum(other.stem == path.stem for other in sheets) == 1
            name = path.stem if alone and path.stem else str(path)
            if filed := audits.files_at(path):
                part = audits.read(filed, name)
            else:
                part, headings, remarks = sheet.read(path, name, time_unit)
                inferred |= headings
                part = upgrades.upgrade_csv_trials(part)
                warnings += remarks
        else:
            part, run = _read_folder(path) if path in unpacked else _read_archive(path)
            runs.append(run)
        if "run" in part and part["run"].nunique() == 1:
            run_at[path.resolve()] = str(part["run"].iloc[0])
        if {"trial", "started"} <= set(part.columns):
            # A folder that is given beside its own export would otherwise count twice.
            keys = list(zip(part["run"], part["trial"], part["started"], strict=True))
            fresh = [key not in seen or key[1] is None for key in keys]
            if not all(fresh):
                warnings.append(
                    f"{path} repeats {fresh.count(False)} trials of an earlier source; "
                    "each is counted once"
                )
            seen.update(keys)
            part = part[fresh]
        parts.append(part.astype(object))
    lacking = {
        factor.name: [
            run for part in parts if factor.name not in part for run in part["run"].unique()
        ]
        for factor in columns.ALL
        if factor.null_is_unlimited
    }
    trials = pd.concat(parts, ignore_index=True)
    del parts, part
    for name in {run.manifest.run for run in runs if run.recorded < run.planned}:
        planned = sum(run.planned for run in runs if run.manifest.run == name)
        earlier = frames.column(trials, "planned_trials").astype(object)
        trials["planned_trials"] = earlier.mask(among(trials, "run", name), planned)
    stored = [column for run in runs for column in run.folder.columns()]
    factors, doubts = settings.find(trials, inferred)
    warnings += doubts
    trials = frames.typed(trials, [*factors, *stored])
    frames.note_lacking(trials, lacking)
    sources = Sources(trials, runs, sheets, warnings, run_at)
    warnings += [
        f"the run {name} is unfinished: it holds {recorded:,} of {planned:,} trials"
        for name, recorded, planned in sources.short
    ]
    return sources


def unfinished(trials: pd.DataFrame) -> list[tuple[str, int, int]]:
    """Returns each unfinished run, with its counts of recorded and of planned trials."""
    planned = numbers(trials, "planned_trials").groupby(frames.column(trials, "run"))
    sizes = planned.size().to_dict()
    return [
        (str(run), int(sizes[run]), int(count))
        for run, count in planned.max().items()
        if count > sizes[run]
    ]


def _read_archive(path: Path) -> tuple[pd.DataFrame, Run]:
    scratch = mkdtemp(prefix="secmig-")
    try:
        with located(str(path)):
            trials, run = _read_folder(archives.unpack(path, Path(scratch)))
    except BaseException:
        shutil.rmtree(scratch)
        raise
    # Time series are read on demand, so the unpacked files must live as long as the RunFolder.
    weakref.finalize(run.folder, shutil.rmtree, scratch, ignore_errors=True)
    return trials, replace(run, archive=path)


def _read_folder(path: Path) -> tuple[pd.DataFrame, Run]:
    folder = RunFolder(path)
    try:
        manifest = folder.manifest()
        if sum(file.stat().st_size for file in path.glob("*.json*")) > MOST_RUN_BYTES:
            raise InputError(f"{path} is over the limit of {show_size(MOST_RUN_BYTES)} of records")
        rows = _latest_rows(folder.attempts(), manifest.run)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
    batches = iter(lambda: list(islice(rows, 5000)), [])
    parts = [pd.DataFrame(batch, dtype=object) for batch in batches]
    always = ["kind", "run", "repeat", "emulated", "outcome", "reason"]
    trials = pd.concat(parts or [pd.DataFrame(columns=always)], ignore_index=True)
    hosts = folder.provenance()
    planned = manifest.trials or 0
    if manifest.shard[1] == 1:
        # Format 1 stored no design, so only the cells that were started are known.
        begun = {str(name).rpartition("-")[0] for name in trials.get("trial", ())} - {""}
        design = folder.design()
        planned = max(planned, len(design.cells if design else begun) * manifest.repeats)
    run = Run(folder, manifest, hosts, len(trials), max(planned, len(trials)))
    return upgrades.with_usable_cores(trials, hosts), run


def _latest_rows(attempts: list[Trial], run: str) -> Iterator[Row]:
    by_trial: dict[str, list[Trial]] = {}
    while attempts:
        attempt = attempts.pop()
        by_trial.setdefault(attempt.trial, []).append(attempt)
    while by_trial:
        tries = sorted(by_trial.popitem()[1], key=lambda attempt: attempt.attempt)
        *earlier, latest = (upgrades.upgraded(attempt.row(run)) for attempt in tries)
        failed = {
            proof.name for row in earlier for proof in proofs(row) if proof.state is State.FAILED
        }
        # A user-supplied tunnel passes the wire proof even in plaintext; a retry must not hide it.
        users = tunnel_name(latest.get("tunnel")).is_users
        leaked = any(row.get("plaintext_seen") for row in earlier)
        if leaked and users and not latest.get("plaintext_seen"):
            failed.add(WIRE)
        yield latest | {EARLIER: ", ".join(sorted(failed))} if failed else latest
