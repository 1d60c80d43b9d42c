"""A trial that runs one benchmark in a guest, with no migration, or on a host as the baseline."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePosixPath

from secmig.hosts import machine_load
from secmig.hosts.fleet import HostUnreachableError
from secmig.hosts.images.bootable import GUEST_PROGRAMS
from secmig.hosts.lab.lab import GUEST_ADDRESS
from secmig.hosts.profiles import Profile, Virtualization
from secmig.hosts.shell import Shell
from secmig.hypervisors import cpu_flags
from secmig.hypervisors.contract import Hypervisor, Machine, MoveSettings, Nic
from secmig.hypervisors.table import AUTO, find
from secmig.migration import outcome
from secmig.migration.outcome import Findings
from secmig.records.errors import InputError, SecmigError
from secmig.records.factors import Cell, Factor, Scalar, choice
from secmig.records.trial import Outcome
from secmig.records.units import GIB
from secmig.study.images import GUEST
from secmig.study.kinds import builds, contract, guests
from secmig.study.kinds.contract import Kind
from secmig.study.kinds.typed import typed, with_levels
from secmig.study.rig import Rig
from secmig.study.study import Study
from secmig.workloads.contract import PEER_INTERFACE, Benchmark, Place, Site, SiteNeeds

NATIVE = "native"
#: A blank disk is sparse, and comes in few sizes so that more trials can share a guest.
DISK_STEP_BYTES = 16 * GIB
SHORTEST_TIMEOUT_S = 300


class InGuestKind(Kind):
    def __init__(self, benchmark: type[Benchmark]) -> None:
        self._benchmark = benchmark

    def factors(self, hosts: Mapping[str, Profile]) -> tuple[Factor, ...]:
        labels = filter(None, (host.hypervisor_label for host in hosts.values()))
        return (
            guests.hypervisor_factor(NATIVE, *labels),
            Factor("host", "local", choice(*hosts)),
            builds.QEMU,
            *guests.hardware_factors(memory="512MiB"),
            guests.LINK,
            *self._benchmark.factors,
        )

    def settle(self, cell: Cell, study: Study) -> Cell:
        name = cell.text("host")
        cell = cell.but(hypervisor=study.hosts[name].hypervisor_label or cell["hypervisor"])
        if _hypervisor(cell, study):
            guests.check_fit(cell, study, [name])
            if len(set(builds.of(cell))) > 1:
                raise InputError(f"qemu = {cell['qemu']!r} names two builds, and no guest moves")
        else:
            cell = cell.but(memory_bytes=None, vcpus=None, cpu_model=None, qemu=None)
        place = _place(cell, study)
        benchmark = typed(self._benchmark, cell).settled(place)
        linked = not benchmark.refusal(place) and benchmark.needs().peers
        return with_levels(cell if linked else cell.but(link_mbit_s=None), benchmark)

    def refusal(self, cell: Cell, study: Study) -> str | None:
        benchmark, name = typed(self._benchmark, cell), cell.text("host")
        if reason := benchmark.refusal(_place(cell, study)):
            return reason
        needs, (host,) = benchmark.needs(), builds.profiles(cell, study, [name])
        if needs.peers and not host.owned:
            return "this needs routes of its own, and secmig changes no network of the user's"
        if hypervisor := _hypervisor(cell, study):
            model = cell.text("cpu_model")
            reason = builds.refusal(cell, study, [name], hypervisor)
            reason = reason or guests.host_refusal(hypervisor, {name: host}, model, MoveSettings())
            return reason or hypervisor.machine_refusal(model, needs.nic, needs.disk_encrypted)
        if cell["hypervisor"] not in (NATIVE, host.hypervisor_label):
            return f"{name} is not a guest of {cell['hypervisor']}"
        return needs.own_guest_because

    def host_names(self, cell: Cell) -> tuple[str, ...]:
        return (cell.text("host"),)

    def needs(self, cell: Cell, study: Study) -> contract.TrialNeeds:
        hypervisor, needs = _hypervisor(cell, study), typed(self._benchmark, cell).needs()
        return contract.TrialNeeds(
            hypervisor,
            guest_bytes=_place(cell, study).memory_bytes or 0,
            disk_bytes=needs.disk_bytes,
            local_disk_bytes=needs.disk_bytes if needs.disk_must_fit else 0,
            host_programs=hypervisor.host_programs if hypervisor else ("python",),
        )

    def estimate_s(self, cell: Cell, study: Study) -> float:
        benchmark, host = typed(self._benchmark, cell), study.hosts[cell.text("host")]
        hypervisor = _hypervisor(cell, study)
        emulated = (
            host.boots or cell["hypervisor"] == AUTO or bool(hypervisor and hypervisor.emulates)
        )
        return benchmark.estimate_s(emulated) * min(host.slowness, 4)

    def run(self, cell: Cell, rig: Rig) -> Findings:
        benchmark = typed(self._benchmark, cell)
        timeout_s = rig.study.settings.timeout_s or max(
            SHORTEST_TIMEOUT_S, 20 * self.estimate_s(cell, rig.study)
        )
        metrics: dict[str, Scalar] = {}
        try:
            with open_site(cell, benchmark.needs(), rig) as site:
                if not _hypervisor(cell, rig.study):
                    metrics["hypervisor_seen"] = _hypervisor_seen(site.shell)
                else:
                    model = cell.text("cpu_model")
                    metrics["cpu_flags_missing"] = cpu_flags.missing(site.shell, model)
                with machine_load.watching_machine() as machine:
                    metrics |= benchmark.measure(site, timeout_s)
                metrics |= machine
        except HostUnreachableError:
            raise
        except SecmigError as error:
            return outcome.of_error(error, metrics)
        return outcome.with_proofs(Findings(Outcome.COMPLETED, None, metrics))


@contextmanager
def open_site(cell: Cell, needs: SiteNeeds, rig: Rig) -> Iterator[Site]:
    hypervisor = _hypervisor(cell, rig.study)
    virtualization = hypervisor.virtualization if hypervisor else Virtualization.PLAIN
    host = rig.fleet.host(cell.text("host"), virtualization, build=builds.of(cell)[0])
    peers = rig.fleet.peers(needs.peers)
    if peers:
        for endpoint in (host, *peers):
            endpoint.limit_link(cell.optional("link_mbit_s"))

    if hypervisor is None:
        with host.workspace() as folder, host.workspace() as copies:
            files = tuple(copies / str(number) for number in range(len(needs.files)))
            for file, copy in zip(needs.files, files, strict=True):
                with file.open("rb") as content:
                    host.write(copy, content)
            yield Site(
                host, host.programs, folder, peers=peers, interface=PEER_INTERFACE, files=files
            )
        return

    with rig.standing_guests.borrowed(hypervisor, host, _machine(cell, needs)) as guest:
        folder = PurePosixPath(guest.shell.run(["mktemp", "-d", "-p", "/run/work"]))
        disk, *others = guest.disks
        yield Site(
            guest.shell,
            GUEST_PROGRAMS,
            folder,
            disk,
            guest.cpu_s,
            peers,
            files=tuple(map(PurePosixPath, others)),
            host_cpu_step_s=guest.cpu_step_s,
        )
        guest.shell.run(["rm", "-rf", folder])


def _machine(cell: Cell, needs: SiteNeeds) -> Machine:
    # Every guest gets the blank disk, wanted or not, so that one guest serves more cells.
    return Machine(
        GUEST,
        cell.integer("memory_bytes"),
        cell.integer("vcpus"),
        cell.text("cpu_model"),
        nic=Nic(GUEST_ADDRESS, "02:5e:00:00:00:01", needs.nic) if needs.peers else None,
        blank_bytes=(needs.disk_bytes // DISK_STEP_BYTES + 1) * DISK_STEP_BYTES,
        blank_encrypted=needs.disk_encrypted,
        files=needs.files,
        blank_cipher=needs.disk_cipher,
    )


def _hypervisor(cell: Cell, study: Study) -> Hypervisor | None:
    """Returns the hypervisor to boot a guest on, or None to run natively or in the user's VM."""
    return (
        None if study.hosts[cell.text("host")].hypervisor_label else find(cell.text("hypervisor"))
    )


def _place(cell: Cell, study: Study) -> Place:
    if hypervisor := _hypervisor(cell, study):
        return Place(cell.integer("memory_bytes"), hypervisor.usual_nic)
    return Place(usual_nic=None if cell["hypervisor"] == NATIVE else "virtio")


def _hypervisor_seen(host: Shell) -> str:
    vendor = re.search(r"Hypervisor vendor:\s*(.*)", host.run(["env", "LC_ALL=C", "lscpu"]))
    return vendor[1] if vendor else "none"
