"""Runs a plan's trials one at a time into a run folder, skipping those already recorded."""

import logging
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from secmig.hosts.fleet import HostUnreachableError
from secmig.hosts.host import Host
from secmig.hosts.profiles import Virtualization
from secmig.hosts.scratch import sweep_abandoned, watch_for_other_runs
from secmig.hypervisors.table import ACCELERATED, AUTO, EMULATED, find
from secmig.migration import outcome
from secmig.migration.outcome import Findings
from secmig.records import columns
from secmig.records.errors import SecmigError, UnsupportedError
from secmig.records.factors import Cell, Scalar
from secmig.records.files import naming
from secmig.records.run_folder import Manifest, RunFolder
from secmig.records.trial import Trial
from secmig.study import preflight, software
from secmig.study.design import digest
from secmig.study.plan import Plan, PlannedCell, PlannedTrial
from secmig.study.rig import Rig, open_rig
from secmig.study.schedule import TrialSchedule

command_log = logging.getLogger("secmig.commands")
command_log.setLevel(logging.DEBUG)
command_log.propagate = False
command_log.addHandler(logging.NullHandler())


def make_manifest(plan: Plan, command: str, label: str | None = None) -> Manifest:
    study, now = plan.study, datetime.now(UTC)
    suffix = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    if plan.split:
        design = plan.design
        # Shards get the same name exactly when they divide the same study in the same way.
        suffix = digest(
            [design.settings, design.hosts, plan.split.groups, *filter(None, [design.parts])]
        )
    return Manifest(
        run=label or f"{study.name}-{suffix}",
        study=study.name,
        description=study.settings.description,
        kind=study.settings.kind,
        repeats=study.settings.repeats,
        goal=study.goal,
        shard=plan.shard,
        split=plan.split,
        trials=len(plan.trials),
        fingerprint=plan.fingerprint,
        secmig_version=version("secmig"),
        started=now.isoformat(timespec="seconds"),
        command=command,
    )


def check_software(plan: Plan, folder: RunFolder) -> None:
    """Refuses to resume a run with other software, before anything in its folder changes."""
    with _rig_for(plan) as rig:
        software.refuse_changes(folder, software.survey(plan, rig))


def _rig_for(plan: Plan) -> AbstractContextManager[Rig]:
    sweep_abandoned()
    for image in preflight.images_of(plan):
        image.ensure()
    return open_rig(plan.study)


def run_plan(
    plan: Plan,
    folder: RunFolder,
    schedule: TrialSchedule,
    on_trial: Callable[[Trial], None] = lambda trial: None,
) -> None:
    """Runs the scheduled trials. The caller must hold the folder open for writing."""
    described: set[Host] = set()
    earlier = (int(trial.notes.get("resume") or 0) for trial in folder.attempts())
    notes = {"resume": max(earlier, default=-1) + 1, "interleaved": bool(plan.study.goal)}
    with _logging_to(folder.log_path("setup")), _rig_for(plan) as rig:
        folder.add_software(software.survey(plan, rig))
        preflight.check_remote_hosts(plan, rig)
        for planned in schedule:
            began_at = time.monotonic()
            with _logging_to(folder.log_path(planned.name, planned.attempt)):
                trial, findings = run_trial(plan, planned, rig)
                trial = trial.model_copy(update={"notes": trial.notes | notes})
                folder.add_trial(trial, findings.series)
                for host in rig.fleet.used - described:
                    # An unreachable host's provenance is recorded once it is back.
                    with suppress(SecmigError):
                        folder.add_provenance(host.provenance())
                        described.add(host)
            schedule.ended(planned, time.monotonic() - began_at)
            on_trial(trial)
            if findings.stops_run:
                return


def run_trial(plan: Plan, planned: PlannedTrial, rig: Rig) -> tuple[Trial, Findings]:
    """Runs one trial. Raises only if a host is lost or its QEMU has changed."""
    started, began_at = datetime.now(UTC).isoformat(timespec="seconds"), time.monotonic()
    qemu_hosts: list[Host] = []
    notes: dict[str, Scalar] = {}
    cell, refusal = planned.planned.levels, planned.planned.unsupported
    was_shared = watch_for_other_runs(rig.scratch)
    try:
        rig.revive_lab()
        cell, refusal = _with_accelerator(planned.planned, rig)
        rig.fleet.used.clear()
        if refusal:
            raise UnsupportedError(refusal)
        resolved, kind = find(str(cell.get("hypervisor"))), plan.kind.of_cell(cell)
        virtualization = resolved.virtualization if resolved else Virtualization.PLAIN
        qemu_hosts = software.qemu_hosts(planned.planned, virtualization, rig)
        notes |= software.columns(qemu_hosts, rig)
        findings = kind.run_briefly(cell, rig) if planned.brief else kind.run(cell, rig)
    except HostUnreachableError as error:
        raise HostUnreachableError(
            f"{error}. The run stops, with its remaining trials unrecorded. The same --out "
            "resumes it, and `host_wait` sets how long it waits"
        ) from None
    except Exception as error:
        command_log.debug("the trial failed", exc_info=True)
        # A cell that the plan refuses stays refused, whatever else goes wrong.
        findings = outcome.of_error(UnsupportedError(refusal) if refusal else error)
    software.require_unchanged(qemu_hosts, rig)
    hypervisor, used = find(str(cell.get("hypervisor"))), rig.fleet.used
    emulated = bool(hypervisor and hypervisor.emulates) or any(host.emulated for host in used)
    unmeasured = {column.name: None for column in columns.results(plan.study.settings.kind)}
    trial = Trial(
        trial=planned.name,
        attempt=planned.attempt,
        kind=plan.study.settings.kind,
        repeat=planned.repeat,
        started=started,
        # Nothing shows how the user's own platform runs their VM.
        emulated=emulated if emulated or (used and not cell.get("guest")) else None,
        outcome=findings.outcome,
        reason=findings.reason,
        factors=dict(cell),
        metrics={**unmeasured, **findings.metrics, "machine_shared": was_shared()},
        notes=notes | {"trial_time_s": round(time.monotonic() - began_at, 3)},
    )
    return trial, findings


def _with_accelerator(planned: PlannedCell, rig: Rig) -> tuple[Cell, str | None]:
    """Returns the cell with `auto` resolved, and why it cannot run, or None."""
    cell, hypervisor = planned.levels, planned.needs.hypervisor
    rig.fleet.used.clear()
    if cell.get("hypervisor") == AUTO:
        resolved = EMULATED if rig.acceleration.problem(planned.hosts) else ACCELERATED
        return cell.but(hypervisor=resolved), planned.unsupported
    if hypervisor and hypervisor.virtualization is Virtualization.KVM:
        return cell, rig.acceleration.problem(planned.hosts)
    return cell, planned.unsupported


class _TrialLog(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Ignores write errors such as a full disk, which closing the log reports once."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    """Sends the command log to this file alone while the context is open."""
    handler = _TrialLog(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    outer, command_log.handlers = command_log.handlers, [handler]
    try:
        yield
    finally:
        command_log.handlers = outer
        with naming(path):
            handler.close()
