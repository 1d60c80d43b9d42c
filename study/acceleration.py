"""Tests whether KVM works on a study's hosts. /dev/kvm can open and still hang every guest."""

import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from secmig.hosts.fleet import Fleet
from secmig.hosts.host import Host
from secmig.hosts.images.cache import Image, cache_folder
from secmig.hosts.images.roots import HOST_ROOT
from secmig.hosts.profiles import Profile, Virtualization
from secmig.hypervisors.contract import Machine
from secmig.hypervisors.table import ACCELERATED, HYPERVISORS
from secmig.records.errors import SecmigError
from secmig.records.units import MIB
from secmig.study.images import GUEST

log = logging.getLogger(__name__)

BOOT_TIMEOUT_S, NESTED_BOOT_TIMEOUT_S = 10, 45
#: How long this machine's KVM test result is cached, unless it reboots or /dev/kvm changes.
REMEMBERED_S = 24 * 3600


class Acceleration:
    def __init__(self, fleet: Fleet, profiles: Mapping[str, Profile]) -> None:
        self._fleet, self._profiles = fleet, profiles
        self._problems: dict[str | None, str | None] = {}

    def problem(self, names: Iterable[str]) -> str | None:
        """Returns why a guest does not boot under KVM on one of these hosts, or None."""
        # A host that secmig boots has KVM even when its own CPU is emulated.
        tested = (name for name in names if not self._profiles[name].boots)
        return next(filter(None, map(self._problem_on, tested)), None)

    def problem_here(self) -> str | None:
        if None not in self._problems:
            cached = _cache_file()
            if not (cached.exists() and time.time() - cached.stat().st_mtime < REMEMBERED_S):
                # A CPU limit must not make the guest miss its deadline.
                self._problems[None] = _boot_problem(
                    self._fleet.unlimited("this machine", Virtualization.KVM)
                )
                with suppress(OSError):
                    forget()
                    cached.write_text(f"{self._problems[None] or 'works'}\n", encoding="utf-8")
            elif (answer := cached.read_text(encoding="utf-8").strip()) == "works":
                self._problems[None] = None
            else:
                self._problems[None] = answer or "no guest boots under KVM"
        return self._problems[None]

    def _problem_on(self, name: str) -> str | None:
        if self._profiles[name].shares_kernel:
            return self.problem_here()
        if name not in self._problems:
            self._problems[name] = _boot_problem(self._fleet.host(name, Virtualization.KVM))
        return self._problems[name]


def forget() -> None:
    """Clears the cached result, so that the next run tests this machine's KVM again."""
    for cached in cache_folder().glob("kvm-*.txt"):
        cached.unlink(missing_ok=True)


def _cache_file() -> Path:
    boot = Path("/proc/sys/kernel/random/boot_id")
    devices = [str(device.stat().st_ctime_ns) for device in Path("/dev").glob("kvm")]
    state = Image("kvm", [boot, *devices, HOST_ROOT, GUEST], lambda folder: None)
    return state.path.with_suffix(".txt")


def boot_guest(nested: Host, virtualization: Virtualization) -> None:
    """Boots a test guest under the nested host's hypervisor, and raises if that fails."""
    hypervisor = next(
        driver for driver in HYPERVISORS.values() if driver.virtualization is virtualization
    )
    with hypervisor.boot(nested, Machine(GUEST, 256 * MIB, 1), NESTED_BOOT_TIMEOUT_S):
        return


def _boot_problem(host: Host) -> str | None:
    log.info("Trying KVM on %s", host.name)
    # Copy the image first, so that a slow or failed copy is not blamed on KVM.
    host.stage(GUEST)
    machine = Machine(GUEST, 256 * MIB, 1)
    try:
        with HYPERVISORS[ACCELERATED, "qmp"].boot(host, machine, BOOT_TIMEOUT_S):
            return None
    except SecmigError as error:
        if not host.alive:
            raise
        return f"no guest boots under KVM: {error}"
