"""Keeps a run to one build of QEMU on each host, and to one version of each Debian package."""

from collections.abc import Mapping, Sequence

from secmig.hosts.host import Host
from secmig.hosts.images.roots import packages
from secmig.hosts.profiles import Virtualization
from secmig.hypervisors.qemu.build import Build, identify, touched
from secmig.hypervisors.qemu.options import machine_type
from secmig.records.errors import InputError, MachineError, SecmigError
from secmig.records.factors import Scalar
from secmig.records.run_folder import RunFolder
from secmig.study import preflight
from secmig.study.kinds import builds
from secmig.study.plan import Plan, PlannedCell
from secmig.study.rig import Rig

_MOST_NAMED = 3


def survey(plan: Plan, rig: Rig) -> dict[str, str]:
    """Lists the software that the figures depend on. Raises if a `qemu` level does not start.

    A nested host is not booted for this, since its image holds its QEMU.
    """
    software: dict[str, str] = {}
    for image in preflight.images_of(plan):
        software |= packages(image)
    ends = {
        (name, end, build): None
        for cell in plan.runnable
        if "qemu" in cell.needs.host_programs
        for end, (name, build) in enumerate(zip(cell.hosts, builds.of(cell.cell), strict=False))
        if not plan.study.hosts[name].boots
    }
    for name, end, build in ends:
        if _name(name, build) not in rig.builds:
            # A build may have been made without TCG.
            offered = Virtualization.KVM if build else Virtualization.PLAIN
            _build_on(rig.fleet.host(name, offered, end, build), rig)
    return software | {name: str(build) for name, build in rig.builds.items()}


def refuse_changes(folder: RunFolder, now: Mapping[str, str]) -> None:
    earlier = folder.software()
    changes = [
        f"{name} was {earlier[name]} and is now {now[name]}"
        for name in sorted(earlier.keys() & now.keys())
        if earlier[name] != now[name]
    ]
    # Before format 3, a run kept only the version of each host's QEMU.
    for host in folder.provenance():
        name, was = _name(host.host, None), host.versions.get("qemu")
        if was and name in now.keys() - earlier.keys() and now[name].split()[0].strip(",") != was:
            changes.append(f"{name} was {was} and is now {now[name]}")
    if changes:
        more = f"; and {len(changes) - _MOST_NAMED} more" if changes[_MOST_NAMED:] else ""
        raise InputError(
            f"{folder.path} was measured with other software: {'; '.join(changes[:_MOST_NAMED])}"
            f"{more}. Its trials cannot be pooled with new ones, so give another --out"
        )


def qemu_hosts(planned: PlannedCell, virtualization: Virtualization, rig: Rig) -> list[Host]:
    """Starts the hosts on which a cell runs QEMU, the source first."""
    if "qemu" not in planned.needs.host_programs:
        return []
    ends = zip(planned.hosts, builds.of(planned.cell), strict=False)
    return [
        rig.fleet.host(name, virtualization, end, build) for end, (name, build) in enumerate(ends)
    ]


def columns(hosts: Sequence[Host], rig: Rig) -> dict[str, Scalar]:
    identified = [build for host in hosts if (build := _build_on(host, rig))]
    if not hosts or len(identified) < len(hosts):
        return {}
    return {
        "qemu_version": "->".join(dict.fromkeys(build.version for build in identified)),
        "qemu_sha256": "->".join(dict.fromkeys(build.sha256 for build in identified)),
        "machine_type": machine_type(hosts[0], hosts[1:]),
    }


def require_unchanged(hosts: Sequence[Host], rig: Rig) -> None:
    """Raises if QEMU was rebuilt or upgraded on one of these hosts during the run."""
    for name, host in {_name(host.name, host.build): host for host in hosts}.items():
        if name in rig.builds and host.alive and touched(host, rig.builds[name]):
            earlier = rig.builds.pop(name)
            if _build_on(host, rig) != earlier:
                raise MachineError(f"{name} has changed during the run, so the run stops here")


def _build_on(host: Host, rig: Rig) -> Build | None:
    """Identifies a host's QEMU. If it cannot start: None, or an error for a requested build."""
    name = _name(host.name, host.build)
    try:
        if name not in rig.builds:
            rig.builds[name] = identify(host)
    except SecmigError as error:
        if host.build:
            raise MachineError(f"{name} does not start: {error}") from None
    return rig.builds.get(name)


def _name(host: str, build: str | None) -> str:
    return f"QEMU {build}" if build else f"QEMU on {host}"
