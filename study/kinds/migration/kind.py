"""`kind = "migration"`: migrates a loaded guest through a tunnel, and measures the cost."""

from collections.abc import Mapping, Set
from dataclasses import replace

from secmig.hosts.profiles import Profile
from secmig.hypervisors import cpu_flags
from secmig.hypervisors.contract import HOST_CPU, HOST_CPU_WITHOUT_AES
from secmig.migration import outcome
from secmig.migration.description import Migration, Windows
from secmig.migration.outcome import Findings
from secmig.migration.result import Audit
from secmig.migration.trial import migrate
from secmig.records.factors import Cell, Factor
from secmig.records.trial import Outcome
from secmig.records.tunnel import tunnel_name
from secmig.study.kinds import builds, guests
from secmig.study.kinds.contract import Kind, TrialNeeds
from secmig.study.kinds.migration import cells, estimates, factors, refusals
from secmig.study.kinds.migration.own_vm import OwnVmKind
from secmig.study.rig import Rig
from secmig.study.study import Study, StudySettings

#: Measuring windows that are long enough for the downtime, but not for the workload's rates.
BRIEF = Windows(0.2, 0.1, rated=False)


class MigrationKind(Kind):
    def factors(self, hosts: Mapping[str, Profile]) -> tuple[Factor, ...]:
        return factors.factors(hosts)

    def with_defaults(self, cell: Cell, unset: Set[str], study: Study) -> Cell:
        # secmig cannot shape an SSH host's link, and QEMU lifts its own cap for the switchover.
        if "link_mbit_s" in unset and not any(host.owned for host in _hosts(cell, study).values()):
            cell = cell.but(link_mbit_s=None)
        # The user's own VM gets load only if the study asks for some.
        load_factors = {"workload", "working_set_bytes", "dirty_rate_bytes_per_s"}
        if cell.get("guest") and unset >= load_factors:
            cell = cell.but(workload="idle")
        return cell

    def of_cell(self, cell: Cell) -> Kind:
        users_own = cell.get("guest") or tunnel_name(cell["tunnel"]).is_command
        return OwnVmKind() if users_own else self

    def settle(self, cell: Cell, study: Study) -> Cell:
        return cells.settle(cell, study)

    def recorded(self, cell: Cell) -> Cell:
        return cell.but(fill_bytes=cells.fill_bytes(self._with_fixed(cell)))

    def refusal(self, cell: Cell, study: Study) -> str | None:
        method = cells.method_of(self._with_fixed(cell), study)
        reason = builds.refusal(cell, study, cells.host_names(cell), method.hypervisor)
        return reason or refusals.refusal(method, _hosts(cell, study), study.settings)

    def host_names(self, cell: Cell) -> tuple[str, ...]:
        return cells.host_names(cell)

    def needs(self, cell: Cell, study: Study) -> TrialNeeds:
        method, names = cells.method_of(self._with_fixed(cell), study), cells.host_names(cell)
        capped = bool(method.link_mbit_s) and not study.hosts[names[0]].owned
        local_bytes = method.disk.size_bytes * method.concurrent if method.disk else 0
        return TrialNeeds(
            method.hypervisor,
            guest_bytes=method.memory_bytes * method.concurrent,
            disk_bytes=method.memory_bytes * method.concurrent + 2 * local_bytes,
            local_disk_bytes=local_bytes,
            images=tuple(filter(None, [cells.image_of(method), method.content.load.disk])),
            host_programs=method.hypervisor.host_programs + method.tunnel.transport.host_programs,
            captures_on=names[1:] if study.settings.audit else (),
            migrates=True,
            postcopy=method.settings.postcopy,
            loosely_capped=capped and method.hypervisor.caps_loosely,
            crossing=guests.crossing(estimates.least_bytes(method), cell, method.limits.timeout_s),
            own_cpu=cpu_flags.split(method.cpu_model)[0] in (HOST_CPU, HOST_CPU_WITHOUT_AES),
        )

    def estimate_s(self, cell: Cell, study: Study) -> float:
        method = cells.method_of(self._with_fixed(cell), study)
        return estimates.trial_s(method, guests.slowness(_hosts(cell, study).values()))

    def run(self, cell: Cell, rig: Rig) -> Findings:
        return self._audited(cells.migration_of(self._with_fixed(cell), rig), rig)

    def run_briefly(self, cell: Cell, rig: Rig) -> Findings:
        """Runs a trial with short measuring windows if it can: the first measured the workload."""
        migration = cells.migration_of(cell, rig)
        method, usual = migration.method, StudySettings()
        chosen = method.windows != Windows(usual.window_before_s, usual.window_after_s)
        if chosen or method.content.load.needs_windows or migration.testbed.route.time_scale > 1:
            return self._audited(migration, rig)
        return self._audited(replace(migration, method=replace(method, windows=BRIEF)), rig)

    def _audited(self, migration: Migration, rig: Rig) -> Findings:
        findings = self._measure(migration, rig)
        if findings.outcome is Outcome.UNSUPPORTED:
            return findings
        skipped = Audit.skipped(findings.outcome, rig.study.settings.audit)
        audit = skipped or rig.audits.of(migration)
        return outcome.with_proofs(findings, migration.method.claims, audit)

    def _with_fixed(self, cell: Cell) -> Cell:
        """Returns the cell with the factors that this kind fixes."""
        return cell

    def _measure(self, migration: Migration, rig: Rig) -> Findings:
        return outcome.of_migration(migrate(migration, rig.saved_guests))


def _hosts(cell: Cell, study: Study) -> dict[str, Profile]:
    names = cells.host_names(cell)
    return dict(zip(names, builds.profiles(cell, study, names), strict=True))
