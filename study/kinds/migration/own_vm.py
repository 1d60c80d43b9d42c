"""The cells of a migration study in which the operator's own VM is moved by their own command."""

import dataclasses
from collections.abc import Mapping

from secmig.audit.capture.watch import CaptureError
from secmig.audit.move import MigrationJob, Waits, observe
from secmig.hosts.profiles import Profile, Virtualization
from secmig.hosts.route import Route
from secmig.hosts.templates import filled
from secmig.migration import outcome, own_vm
from secmig.migration.description import Windows
from secmig.migration.outcome import Findings
from secmig.records.errors import InputError, SecmigError, UnsupportedError
from secmig.records.factors import Cell, Factor, nearest
from secmig.records.tunnel import tunnel_name
from secmig.study.kinds.contract import Kind, TrialNeeds
from secmig.study.kinds.migration import cells, factors
from secmig.study.kinds.typed import with_levels
from secmig.study.rig import Rig
from secmig.study.study import Study

#: The plan's guess at how long one migration takes on the user's platform.
USUAL_MIGRATION_S = 23
#: The factors that apply to the user's VM. The platform sets the rest.
_KEPT = ("guest", "tunnel", "route", "workload")


def commands_of(cell: Cell, study: Study) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the command that migrates the VM along its route, and the one that returns it."""
    words = study.commands[tunnel_name(cell["tunnel"]).suffix]

    def between(source: str, destination: str) -> tuple[str, ...]:
        names = {"from": source, "to": destination}
        targets = {place: study.hosts[name].ssh_target or name for place, name in names.items()}
        return filled(words, targets | {f"{place}_name": name for place, name in names.items()})

    source, destination = cells.host_names(cell)
    return between(source, destination), between(destination, source)


class OwnVmKind(Kind):
    def factors(self, hosts: Mapping[str, Profile]) -> tuple[Factor, ...]:
        return factors.factors(hosts)

    def settle(self, cell: Cell, study: Study) -> Cell:
        self._check(cell, study)
        unset = dict.fromkeys(column for column in cell if column not in _KEPT)
        label = study.hosts[cell.text("guest")].hypervisor_label or "unknown"
        settled = cell.but(**unset).but(
            hypervisor=label, driver="command", concurrent=1, fault="none"
        )
        return with_levels(settled, cells.load_of(cell).settled())

    def refusal(self, cell: Cell, study: Study) -> str | None:
        if cell["workload"] in study.parts.workloads:
            return "secmig copies a workload's files and packages only into its own guests"
        load = cells.load_of(cell)
        return load.own_guest_because or load.level_refusal()

    def host_names(self, cell: Cell) -> tuple[str, ...]:
        return (*cells.host_names(cell), cell.text("guest"))

    def needs(self, cell: Cell, study: Study) -> TrialNeeds:
        return TrialNeeds(captures_on=cells.host_names(cell), commands=commands_of(cell, study))

    def estimate_s(self, cell: Cell, study: Study) -> float:
        return 2 * USUAL_MIGRATION_S + study.settings.window_before_s

    def run(self, cell: Cell, rig: Rig) -> Findings:
        """Measures one migration, then migrates the VM back so every trial starts on one host."""
        settings, guest, load = rig.study.settings, cell.text("guest"), cells.load_of(cell)
        source, destination, vm = (
            rig.fleet.host(name, Virtualization.PLAIN) for name in self.host_names(cell)
        )
        there, back = commands_of(cell, rig.study)
        outward = MigrationJob(
            guest,
            lambda: rig.fleet.host(guest, Virtualization.PLAIN),
            Route(source, destination),
            there,
            waits=Waits(timeout_s=settings.timeout_s or Waits.timeout_s),
        )
        windows = Windows(settings.window_before_s, settings.window_after_s)
        try:
            result = own_vm.migrate(outward, load, windows, vm.programs)
        except CaptureError as error:
            raise UnsupportedError(str(error)) from None
        findings = outcome.of_own_vm(result, load, cell.text("tunnel"))
        last, problem = result.observed, own_vm.failure(result.observed)
        if not problem:
            homeward = dataclasses.replace(outward, route=Route(destination, source), command=back)
            try:
                problem = own_vm.failure(last := observe(homeward))
            except SecmigError as error:
                problem = str(error)
            problem = problem and f"on the way back, {problem}"
        if problem:
            last_seen = (last.after or last.before).host
            return outcome.stranded(findings, problem, guest, last_seen, source.name)
        return findings

    def _check(self, cell: Cell, study: Study) -> None:
        tunnel, guest, route = cell.text("tunnel"), cell.get("guest"), cells.host_names(cell)
        if guest is None:
            raise InputError(
                f"{tunnel} moves a VM of yours: name it with `guest`, in a migration study"
            )
        if not tunnel_name(tunnel).is_command:
            raise InputError(
                f"secmig moves {guest} only by a command of yours, and not through {tunnel!r}: "
                'set tunnel = "command:NAME", with NAME under [commands]'
            )
        if (name := tunnel_name(tunnel).suffix) not in study.commands:
            known = nearest(name, study.commands) if study.commands else "there is no such table"
            raise InputError(f"{name!r} is not under [commands]; {known}")
        if owned := [host for host in self.host_names(cell) if study.hosts[host].owned]:
            raise InputError(
                f"`guest` and its `route` must name hosts with `ssh`, and {owned[0]} has none"
            )
        if len({*route, guest}) < 3:
            raise InputError(
                "`guest` and the two ends of its `route` must be three different hosts"
            )
        routes = (
            route
            for matrix in study.matrices
            if guest in matrix["guest"]
            for route in matrix["route"]
        )
        if len({str(level).partition("->")[0] for level in routes}) > 1:
            raise InputError(
                f"each trial brings {guest} back, so all its routes must start on the same host"
            )
        if cell["disk_bytes"]:
            raise InputError(
                f"`disk` is for secmig's own guests: your command moves {guest}'s disks"
            )
