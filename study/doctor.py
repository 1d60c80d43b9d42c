"""Checks what works on this machine and on a study's hosts, and suggests fixes."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from secmig.audit.capture.watch import CaptureError, capturing
from secmig.hosts.host import Host
from secmig.hosts.images.cache import Image, cache_folder
from secmig.hosts.images.roots import KEYRING
from secmig.hosts.images.steps import USER_FIX, user_namespace_problem, with_sbin
from secmig.hosts.lab.cgroup import cpu_controller
from secmig.hosts.profiles import SshProfile, Virtualization
from secmig.hosts.scratch import scratch_folder
from secmig.hosts.ssh import SshHost
from secmig.hypervisors.contract import USERFAULTFD_FIX
from secmig.records.errors import SecmigError, UnsupportedError
from secmig.records.tunnel import tunnel_name
from secmig.records.units import show_size
from secmig.study import acceleration, preflight
from secmig.study.cpus import unlike_cpus
from secmig.study.images import PROGRAMS
from secmig.study.plan import Plan, PlannedCell
from secmig.study.rig import Rig, open_rig
from secmig.tunnels.table import tunnel


class Impact(Enum):
    OK = "ok"
    #: The study runs, with some cells unsupported or less well than it could.
    LIMITS = "limited"
    BLOCKS = "FAILED"


@dataclass(frozen=True)
class Diagnosis:
    level: Impact
    subject: str
    finding: str
    fix: str = ""


_LAB_TOOLS = {"unshare": "util-linux", "nsenter": "util-linux", "ip": "iproute2"}
_ROOT_TOOLS = {"mmdebstrap": "mmdebstrap", "mke2fs": "e2fsprogs"}
_COMPILER = {"cc": "gcc libc6-dev"}


def examine(plan: Plan) -> Iterator[Diagnosis]:
    """Checks this machine and the study's hosts. Skips checks that need unbuilt images."""
    local = [*_images(plan), *_this_machine(plan)]
    yield from local
    missing = _missing_images(plan)
    blocked = any(check.level is Impact.BLOCKS for check in local)
    acceleration.forget()
    with open_rig(plan.study) as rig:
        for name, profile in preflight.hosts_of(plan).items():
            if profile.boots:
                yield Diagnosis(
                    Impact.OK, name, "secmig boots it; TCG stands in where KVM cannot nest"
                )
            elif not (profile.owned and (missing or blocked)):
                try:
                    yield from _host(plan, rig, name, can_boot=not missing)
                except SecmigError as error:
                    blocked = True
                    yield Diagnosis(Impact.BLOCKS, name, str(error))
        if not (missing or blocked):
            for problem in unlike_cpus(plan, rig):
                yield Diagnosis(Impact.BLOCKS, "CPUs", problem)


def _missing_images(plan: Plan) -> list[str]:
    return [image.name for image in preflight.images_of(plan) if not image.path.is_dir()]


def _images(plan: Plan) -> Iterator[Diagnosis]:
    for image in preflight.images_of(plan):
        if damage := image.damage():
            yield _rebuilt(image, damage)
    missing = _missing_images(plan)
    finding = f"not built yet: {', '.join(missing)}; hosts are tried in full once they are"
    build = "the first run builds them, and so does `secmig images STUDY`"
    yield _check(not missing, "images", finding if missing else "all cached", build, Impact.LIMITS)


def _rebuilt(image: Image, damage: str) -> Diagnosis:
    subject = f"the {image.name} image"
    try:
        image.repair()
    except SecmigError as error:
        return Diagnosis(
            Impact.BLOCKS,
            subject,
            f"damaged: {damage}; {error}",
            "run `secmig images STUDY` under sudo",
        )
    return Diagnosis(Impact.LIMITS, subject, f"was damaged, and has been rebuilt: {damage}")


def _check(passed: object, subject: str, finding: str, fix: str, otherwise: Impact) -> Diagnosis:
    return Diagnosis(Impact.OK if passed else otherwise, subject, finding, fix)


def _this_machine(plan: Plan) -> Iterator[Diagnosis]:
    missing, lab = _missing_images(plan), preflight.uses_lab(plan)
    roots = [name for name in missing if name != PROGRAMS.name]
    tools = _LAB_TOOLS if lab else {"ssh": "openssh-client"}
    tools = tools | (_ROOT_TOOLS if roots else {}) | (_COMPILER if PROGRAMS.name in missing else {})
    absent = [
        package for tool, package in tools.items() if not shutil.which(tool, path=with_sbin())
    ]
    if roots and not KEYRING.exists():
        absent.append("debian-archive-keyring")
    finding = f"missing: {', '.join(absent)}" if absent else ", ".join(tools)
    fix = f"run `make setup`, or `apt-get install {' '.join(absent)}`"
    yield _check(not absent, "tools", finding, fix, Impact.BLOCKS)
    root = os.geteuid() == 0
    if lab:
        finding = "yes" if root else "lab and nested hosts need it"
        yield _check(root, "root", finding, "run secmig under sudo", Impact.BLOCKS)
    elif roots and not root:
        problem = user_namespace_problem()
        finding = problem or f"this user can build the images, into {cache_folder()}"
        yield _check(not problem, "user namespaces", finding, USER_FIX, Impact.BLOCKS)
    if lab:
        try:
            yield Diagnosis(Impact.OK, "CPU limits", f"cgroup v{cpu_controller().version}")
            if root:
                preflight.check_machine(plan)
        except SecmigError as error:
            yield Diagnosis(Impact.BLOCKS, "this machine", str(error))
    for warning in preflight.warnings(plan):
        yield Diagnosis(Impact.LIMITS, "study", warning)
    if not plan.study.settings.audit and any(cell.needs.migrates for cell in plan.runnable):
        finding = "the wire and wrong-key proofs will be unknown"
        yield Diagnosis(Impact.LIMITS, "proofs", finding, "remove `audit = false` from the study")
    for reason in dict.fromkeys(cell.unsupported for cell in plan.cells if cell.unsupported):
        yield Diagnosis(Impact.LIMITS, "unsupported cells", reason)


def _host(plan: Plan, rig: Rig, name: str, can_boot: bool) -> Iterator[Diagnosis]:
    host = rig.fleet.host(name, Virtualization.PLAIN)
    cells = plan.runnable_on(name)
    facts = host.provenance()
    versions = ", ".join(f"{program} {version}" for program, version in facts.versions.items())
    yield Diagnosis(Impact.OK, name, f"Linux {facts.kernel} at {host.address}; {versions}")
    for program in dict.fromkeys(tool for cell in cells for tool in cell.needs.host_programs):
        if program not in facts.versions:
            fix = f"install {program} on {name}; secmig installs nothing"
            if program == "qemu":
                fix += ". If QEMU is there, give its path as `qemu` in the study"
            yield Diagnosis(
                Impact.LIMITS, f"{name}, tools", f"no {program}, which some cells need", fix
            )
    if not host.owned:
        yield from _room(plan, host, cells)
        yield from _proofs(host, cells)
        yield from _channels(host, cells)
    installed = [
        hypervisor
        for hypervisor in preflight.hypervisors_on(plan, name)
        if facts.versions.keys() >= set(hypervisor.host_programs)
    ]
    for hypervisor in installed:
        hypervisor.require_control(host)
    if can_boot and any(
        hypervisor.virtualization is Virtualization.KVM for hypervisor in installed
    ):
        problem = rig.acceleration.problem([name])
        fix = "enable (nested) virtualization and join the kvm group; until then `auto` emulates"
        yield _check(not problem, f"{name}, KVM", problem or "a guest boots", fix, Impact.LIMITS)
    if installed and any(cell.needs.postcopy for cell in cells):
        problem = next(filter(None, (hv.postcopy_problem(host) for hv in installed)), None)
        subject = f"{name}, userfaultfd"
        yield _check(not problem, subject, problem or "usable", USERFAULTFD_FIX, Impact.LIMITS)


def examine_capture(target: str, config: Path | None) -> Diagnosis:
    """Checks that an SSH host allows packet capture, for `secmig audit`, which has no study."""
    host = SshHost(target, None, SshProfile(target, config))
    with scratch_folder() as scratch, host.connected(scratch):
        return capture_check(host)


def _proofs(host: Host, cells: list[PlannedCell]) -> Iterator[Diagnosis]:
    """Checks that the host allows packet capture, if the plaintext or TLS cipher check needs it."""
    lost = []
    if any(host.name in cell.needs.captures_on for cell in cells):
        lost.append("the wire proof (`plaintext_seen`)")
    tunnels = (cell.levels.get("tunnel") for cell in cells if cell.hosts[-1] == host.name)
    if any(tunnel_name(tunnel).transport == "tls" for tunnel in tunnels):
        lost.append("the cipher of `tls:` (`cipher_seen`)")
    if lost:
        yield capture_check(host, " and ".join(lost))


def _channels(host: Host, cells: list[PlannedCell]) -> Iterator[Diagnosis]:
    """Checks that the source has what its tunnels need to carry several channels."""
    transports = {
        tunnel(cell.levels["tunnel"]).transport
        for cell in cells
        if cell.hosts[0] == host.name and cell.levels.get("channels") not in (None, 1)
    }
    for transport in transports:
        try:
            transport.require_channels(host)
        except UnsupportedError as error:
            finding = f"{error}, so those cells will be unsupported"
            yield Diagnosis(Impact.LIMITS, f"{host.name}, channels", finding)


def capture_check(host: Host, lost: str = "the wire proof") -> Diagnosis:
    subject = f"{host.name}, capture"
    try:
        with capturing(host, [], {}):
            return Diagnosis(Impact.OK, subject, "allowed")
    except CaptureError as error:
        finding = f"{error.problem}, so {lost} will be unknown"
        return Diagnosis(Impact.LIMITS, subject, finding, error.fix or "")


def _room(plan: Plan, host: Host, cells: list[PlannedCell]) -> Iterator[Diagnosis]:
    yield Diagnosis(Impact.OK, f"{host.name}, memory", preflight.check_room(plan, host))

    free = host.free_disk_bytes()
    finding = f"{show_size(free)} free in /var/tmp, of {show_size(plan.disk_bytes)} needed"
    yield _check(
        free > plan.disk_bytes, f"{host.name}, disk", finding, "make room there", Impact.BLOCKS
    )

    if any(cell.needs.migrates for cell in cells):
        addresses = host.read("/proc/net/fib_trie")
        has_address = f"|-- {host.address}\n" in addresses + "\n"
        finding = (
            f"{host.address}, ports {host.ports[0]}-{host.ports[-1]}; {host.free_port()} is free"
        )
        fix = f"set `address` under [hosts.{host.name}] to one that the host has"
        yield _check(has_address, f"{host.name}, ports", finding, fix, Impact.BLOCKS)
