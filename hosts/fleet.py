"""The hosts of one run. Each starts when it is first needed, and again if it has died."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from secmig.hosts.host import Host
from secmig.hosts.images.cache import Image
from secmig.hosts.lab.lab import Lab
from secmig.hosts.nested import NestedHost, nesting_enabled
from secmig.hosts.profiles import LabProfile, NestedProfile, Profile, SshProfile, Virtualization
from secmig.hosts.ssh import SshHost
from secmig.records.errors import MachineError, SecmigError
from secmig.records.units import show_duration

log = logging.getLogger(__name__)

RECONNECT_EVERY_S = 3
_UNLIMITED = LabProfile(cpu_pct=None)


class HostUnreachableError(MachineError):
    """A host died and did not come back, so the run cannot go on."""


class Fleet:
    """What it starts ends when `stack` closes.

    `kvm_works` says whether this machine's KVM boots a guest. `boot_guest` boots one inside a
    nested host, or raises. `wait_s` is how long an SSH host that has dropped off may take to come
    back.
    """

    def __init__(
        self,
        stack: ExitStack,
        scratch: Path,
        profiles: Mapping[str, Profile],
        programs: Image | None,
        kvm_works: Callable[[], bool],
        wait_s: float,
        boot_guest: Callable[[Host, Virtualization], None] = lambda host, virtualization: None,
    ) -> None:
        self._stack, self._lab_stack = stack, stack.enter_context(ExitStack())
        self._scratch = scratch
        self._profiles = profiles
        self._programs = programs
        self._kvm_works, self._boot_guest = kvm_works, boot_guest
        #: The platforms that KVM has failed to nest.
        self._unnested: set[Virtualization] = set()
        self._wait_s = wait_s
        self._lab: Lab | None = None
        self._hosts: dict[tuple[str, int, Virtualization, str | None], Host] = {}
        #: The hosts that were asked for since the caller last cleared this.
        self.used: set[Host] = set()

    def host(
        self, name: str, virtualization: Virtualization, instance: int = 0, build: str | None = None
    ) -> Host:
        """A route from a profile to itself takes two instances of it, and so do two QEMU builds."""
        profile = self._profiles[name].with_build(build)
        key = (name, instance, profile.virtualization(virtualization), build)
        if not (key in self._hosts and (profile.owned or self._hosts[key].alive)):
            reached_before = not profile.owned and any(name == key[0] for key in self._hosts)
            start = self._await_return if reached_before else self._start
            self._hosts[key] = start(name, profile, key[2])
        self.used.add(self._hosts[key])
        return self._hosts[key]

    def peers(self, count: int) -> tuple[Host, ...]:
        """Lab hosts that only talk to guests. The first is the client."""
        names = ["client", *(f"peer{number}" for number in range(2, count + 1))]
        return tuple(self.unlimited(name, Virtualization.PLAIN) for name in names[:count])

    def unlimited(self, name: str, virtualization: Virtualization) -> Host:
        """A lab host of secmig's own, which no study describes."""
        if (key := (name, -1, virtualization, None)) not in self._hosts:
            self._hosts[key] = self._started_lab().add(name, _UNLIMITED, virtualization)
        return self._hosts[key]

    def dead_in_lab(self) -> list[str]:
        hosts = [*(self._lab.hosts if self._lab else ()), *self._hosts.values()]
        return sorted({host.name for host in hosts if host.owned and not host.alive})

    def end_lab(self) -> None:
        """Between trials. Each lab host then starts afresh when it is next needed."""
        self._hosts = {key: host for key, host in self._hosts.items() if not host.owned}
        self._lab = None
        self._lab_stack.close()

    def _started_lab(self) -> Lab:
        self._lab = self._lab or Lab(self._lab_stack, self._scratch, self._programs)
        return self._lab

    def _start(self, name: str, profile: Profile, virtualization: Virtualization) -> Host:
        match profile:
            case LabProfile():
                return self._started_lab().add(name, profile, virtualization)
            case NestedProfile():
                return self._start_nested(name, profile, virtualization)
            case SshProfile():
                remote = SshHost(name, self._programs, profile)
                self._stack.enter_context(remote.connected(self._scratch))
                return remote

    def _start_nested(
        self, name: str, profile: NestedProfile, virtualization: Virtualization
    ) -> Host:
        """KVM can run a host, and then hang the guests inside it. Only a boot shows that."""
        log.info("Booting a nested %s host", virtualization.value)

        def booted(emulated: bool, tried: bool = False) -> Host:
            outer = self._started_lab().add(
                f"the machine under {name}", _UNLIMITED, Virtualization.KVM
            )
            nested = NestedHost(name, self._programs, profile, outer, emulated)
            with ExitStack() as attempt:
                attempt.enter_context(nested.running(virtualization, self._scratch))
                if tried:
                    self._boot_guest(nested, virtualization)
                self._lab_stack.push(attempt.pop_all())
            return nested

        if profile.accelerator:
            return booted(emulated=profile.accelerator == "tcg")
        if virtualization not in self._unnested and nesting_enabled() and self._kvm_works():
            try:
                return booted(emulated=False, tried=True)
            except SecmigError as error:
                log.info("KVM does not nest this deep here, so the host is emulated: %s", error)
                self._unnested.add(virtualization)
        return booted(emulated=True)

    def _await_return(self, name: str, profile: Profile, virtualization: Virtualization) -> Host:
        wait = show_duration(self._wait_s)
        deadline, announced = time.monotonic() + self._wait_s, False
        while True:
            try:
                return self._start(name, profile, virtualization)
            except SecmigError as error:
                if time.monotonic() + RECONNECT_EVERY_S > deadline:
                    raise HostUnreachableError(
                        f"{name} has not come back within {wait}: {error}"
                    ) from None
            if not announced:
                log.info("%s does not answer. Trying again for up to %s.", name, wait)
                announced = True
            time.sleep(RECONNECT_EVERY_S)
