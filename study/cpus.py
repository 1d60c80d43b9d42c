"""Checks that a guest with its source's CPU model can run on its destination."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from secmig.hosts.profiles import Virtualization
from secmig.hypervisors.contract import CpuOffer, Hypervisor
from secmig.hypervisors.table import AUTO, EMULATED, HYPERVISORS
from secmig.records.errors import UnsupportedError
from secmig.study.plan import Plan
from secmig.study.rig import Rig


def unlike_cpus(plan: Plan, rig: Rig) -> Iterator[str]:
    """Describes each route whose ends' CPUs differ, which can crash a guest after migration."""
    routes = {
        (cell.hosts, cell.levels["hypervisor"], cell.needs.hypervisor): None
        for cell in plan.runnable
        if cell.needs.own_cpu and len(set(cell.hosts)) > 1
        if not all(plan.study.hosts[name].software_known for name in cell.hosts)
    }
    for names, asked, hypervisor in routes:
        assert hypervisor
        if hypervisor.virtualization is Virtualization.KVM and rig.acceleration.problem(names):
            if asked != AUTO:
                continue
            hypervisor = HYPERVISORS[EMULATED, hypervisor.driver]
        # If the hypervisor is not installed, its cells are recorded as unsupported.
        with suppress(UnsupportedError):
            source, destination = (
                hypervisor.cpu_offer(rig.fleet.host(name, hypervisor.virtualization, instance))
                for instance, name in enumerate(names)
            )
            if source and destination:
                yield from filter(None, [cpu_mismatch(names, source, destination, hypervisor)])


def cpu_mismatch(
    names: Sequence[str], source: CpuOffer, destination: CpuOffer, hypervisor: Hypervisor
) -> str | None:
    """Describes how two hosts' CPU features differ, or None. Under TCG, gaining some is fine."""
    lost, gained = source.features - destination.features, destination.features - source.features
    if not lost and (hypervisor.emulates or not gained):
        return None
    has, lacks, features = (*names, lost) if lost else (*names[::-1], gained)
    listed = ", ".join(sorted(features)[:5]) + (" and more" if len(features) > 5 else "")
    shared = sorted(source.models.keys() & destination.models.keys())
    model = max(shared, key=source.models.__getitem__, default="qemu64")
    return (
        f'a guest with cpu_model = "host" cannot move between unlike CPUs: {has} has {listed}, '
        f'which {lacks} lacks. Set cpu_model = "{model}", which both have'
    )
