"""`kind = "throughput"`: a tunnel's migration throughput between two QEMUs with no guest."""

import dataclasses
from collections.abc import Mapping

from secmig.hosts.profiles import Profile, Virtualization
from secmig.hosts.route import Carrier, Route
from secmig.hypervisors.contract import MoveSettings
from secmig.hypervisors.qemu.gaps import OWN_VERSION, gap
from secmig.hypervisors.qemu.guestless import GuestlessMemory
from secmig.hypervisors.table import EMULATED, HYPERVISORS
from secmig.migration import outcome
from secmig.migration.description import Limits
from secmig.migration.outcome import Findings
from secmig.migration.result import Audit
from secmig.migration.throughput.trial import GuestlessMigration, migrate_guestless
from secmig.records.factors import Cell, Factor, choice
from secmig.records.trial import Outcome
from secmig.records.tunnel import tunnel_name
from secmig.records.units import size_bytes
from secmig.study import parts
from secmig.study.keys import within
from secmig.study.kinds import builds, guests
from secmig.study.kinds.contract import Kind, TrialNeeds
from secmig.study.kinds.migration import cells, factors, refusals
from secmig.study.rig import Rig
from secmig.study.study import Study
from secmig.tunnels.table import Tunnel, tunnel

#: For time estimates: one channel's throughput, and a trial's start-up and checking time.
PLAIN_BYTES_PER_S, ENCRYPTED_BYTES_PER_S, DES_BYTES_PER_S = 900e6, 300e6, 15e6
HARNESS_S = 1
_DRIVER = HYPERVISORS[EMULATED, "qmp"]


class ThroughputKind(Kind):
    def factors(self, hosts: Mapping[str, Profile]) -> tuple[Factor, ...]:
        shared = {factor.name: factor for factor in factors.factors(hosts)}
        return (
            shared["mode"],
            Factor("tunnel", "none", parts.level(lambda value: tunnel(value).name)),
            dataclasses.replace(shared["route"], default="local->local"),
            builds.QEMU,
            dataclasses.replace(guests.LINK, default="unlimited"),
            *(shared[name] for name in ("qemu_settings", "latency", "loss", "channels")),
            Factor("compression", "none", choice("none", "zstd", "zlib-0")),
            shared["fill_kind"],
            Factor("size", "1GiB", within(size_bytes, "16MiB", "512GiB"), "bytes"),
        )

    def settle(self, cell: Cell, study: Study) -> Cell:
        return cell

    def recorded(self, cell: Cell) -> Cell:
        return cell.but(size_bytes=_memory(cell).size_bytes)

    def refusal(self, cell: Cell, study: Study) -> str | None:
        names, path = self.host_names(cell), _tunnel(cell, study)
        hosts = builds.profiles(cell, study, names)
        if reason := builds.refusal(cell, study, names, _DRIVER):
            return reason
        if path.transport.carrier is Carrier.LIBVIRT:
            return "libvirt's tunnel carries only a guest that libvirt runs"
        if len({host.owned for host in hosts}) > 1:
            return refusals.NO_WAY_OUT
        known = any(host.software_known for host in hosts)
        settings = _settings(cell, study)
        return (
            refusals.path_refusal(
                path, cells.distance_of(cell), dict(zip(names, hosts, strict=True))
            )
            or refusals.cap_refusal(settings.qemu, cell.optional("link_mbit_s"), hosts)
            or (gap(OWN_VERSION, settings, False) if known else None)
        )

    def host_names(self, cell: Cell) -> tuple[str, ...]:
        return cells.host_names(cell)

    def needs(self, cell: Cell, study: Study) -> TrialNeeds:
        memory, transport = _memory(cell), _tunnel(cell, study).transport
        return TrialNeeds(
            driver=_DRIVER,
            guest_bytes=memory.host_bytes,
            host_programs=("qemu", "python", *transport.host_programs),
            captures_on=self.host_names(cell)[1:] if study.settings.audit else (),
            migrates=True,
            postcopy=cell["mode"] == "postcopy",
            crossing=guests.crossing(_least_bytes(cell), cell, _timeout_s(cell, study)),
        )

    def estimate_s(self, cell: Cell, study: Study) -> float:
        slowness = guests.slowness(study.hosts[name] for name in self.host_names(cell))
        return (_moving_s(cell) + HARNESS_S) * slowness

    def run(self, cell: Cell, rig: Rig) -> Findings:
        migration = guestless_of(cell, rig)
        findings = outcome.of_throughput(migrate_guestless(migration))
        if findings.outcome is Outcome.UNSUPPORTED:
            return findings
        audit = Audit.skipped(findings.outcome, rig.study.settings.audit)
        if findings.outcome is Outcome.COMPLETED:
            scan = {"zero_scan_bytes_per_s": rig.zero_scans.bytes_per_s(migration)}
            findings = dataclasses.replace(findings, metrics={**findings.metrics, **scan})
        claims = {"tunnel": migration.tunnel.name}
        return outcome.with_proofs(findings, claims, audit or rig.guestless_audits.of(migration))


def guestless_of(cell: Cell, rig: Rig) -> GuestlessMigration:
    """Starts the cell's hosts, and returns its migration."""
    source, destination = (
        rig.fleet.host(name, Virtualization.PLAIN, end, builds.of(cell)[end])
        for end, name in enumerate(cells.host_names(cell))
    )
    timeout_s = _timeout_s(cell, rig.study)
    return GuestlessMigration(
        Route(source, destination),
        _tunnel(cell, rig.study),
        _settings(cell, rig.study),
        cell.optional("link_mbit_s"),
        _memory(cell),
        Limits(timeout_s, timeout_s),
        distance=cells.distance_of(cell),
    )


def _tunnel(cell: Cell, study: Study) -> Tunnel:
    return tunnel(cell["tunnel"], study.parts.tunnels)


def _memory(cell: Cell) -> GuestlessMemory:
    return GuestlessMemory(cell.integer("size_bytes"), cell.text("fill_kind"))


def _settings(cell: Cell, study: Study) -> MoveSettings:
    return MoveSettings(
        postcopy_after_rounds=0 if cell["mode"] == "postcopy" else None,
        channels=cell.integer("channels"),
        compression=None if cell["compression"] == "none" else cell.text("compression"),
        qemu=cells.qemu_settings_of(cell, study),
    )


def _least_bytes(cell: Cell) -> int:
    """Returns the fewest bytes that must cross the link. Compressed text counts as none."""
    shrinks = cell["fill_kind"] == "text" and cell["compression"] == "zstd"
    return 0 if shrinks else cell.integer("size_bytes")


def _moving_s(cell: Cell) -> float:
    path = tunnel_name(cell["tunnel"])
    speed = ENCRYPTED_BYTES_PER_S if path.encrypts else PLAIN_BYTES_PER_S
    speed = DES_BYTES_PER_S if path.cipher == "3des-cbc" else speed
    link_bytes_per_s = (cell.optional("link_mbit_s") or 1e6) * 1e6 / 8
    return cell.number("size_bytes") / min(speed, link_bytes_per_s)


def _timeout_s(cell: Cell, study: Study) -> float:
    """Returns the timeout. The default allows for a real network of only 1 Gbit/s."""
    slowest_s = max(_moving_s(cell), cell.number("size_bytes") / 125e6)
    return study.settings.timeout_s or cells.DEFAULT_TIMEOUT_S + round(3 * slowest_s)
