"""What the operator asks, read from the options of `secmig advise`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from secmig.advice.vm import MOST_BYTES, Vm, dirty_rate_bytes_per_s
from secmig.platforms.contract import Platform
from secmig.platforms.table import PLATFORMS
from secmig.records import units
from secmig.records.errors import InputError, located
from secmig.records.factors import choice, squash
from secmig.records.policy import Policy

#: QEMU refuses a longer downtime limit.
MOST_LIMIT_MS = 2_000_000


@dataclass(frozen=True)
class Question:
    #: The migration link's speed, or infinity if unlimited.
    link_mbit_s: float
    #: The longest guest pause allowed, switchover included. None keeps the usual downtime limit.
    pause_ms: float | None = None
    platform: Platform | None = None
    policy: Policy = Policy.DEFAULT
    window_s: float | None = None


@dataclass(frozen=True)
class TypedDirtying:
    bytes_per_s: float
    #: Infinity means that the working set is all of memory, which is the worst case.
    working_set_bytes: float = math.inf


def read_question(
    link: str, downtime: str | None, platform: str | None, policy: Policy, window: str | None
) -> Question:
    link_mbit_s = math.inf
    if link.strip().lower() != "unlimited":
        link_mbit_s = _positive("--link", units.link_mbit_s, link)
        if not 0.001 <= link_mbit_s <= 1e8:
            raise InputError(f"--link {link} is not from 1kbit to 100Tbit, or 'unlimited'")
    target = None if platform is None else _platform(platform)
    pause_ms = None
    if downtime is not None:
        with located("--downtime"):
            pause_ms = round(units.quantity(downtime, "ms"))
        if not 1 <= pause_ms <= MOST_LIMIT_MS:
            raise InputError(f"--downtime {downtime} is outside what QEMU takes, 1ms to 2000s")
        if target and pause_ms < (least_ms := target.abilities.least_limit_ms):
            raise InputError(f"{target.name} takes no --downtime below {least_ms}ms")
    window_s = None if window is None else _positive("--window", units.time_s, window)
    return Question(link_mbit_s, pause_ms, target, policy, window_s)


def read_dirtying(dirty_rate: str | None, working_set: str | None) -> TypedDirtying | None:
    if dirty_rate is None:
        if working_set is not None:
            raise InputError("--working-set needs --dirty-rate")
        return None
    with located("--dirty-rate"):
        rate = dirty_rate_bytes_per_s(dirty_rate)
    if working_set is None:
        return TypedDirtying(rate)
    return TypedDirtying(rate, _size("--working-set", working_set))


def read_vm(memory: str, typed: TypedDirtying) -> Vm:
    size = _size("--memory", memory)
    if size < typed.working_set_bytes < math.inf:
        raise InputError(f"--working-set is larger than --memory {memory}")
    vm = Vm(None, memory_bytes=size, data_bytes=size)
    return vm.dirtying_steadily(typed.bytes_per_s, typed.working_set_bytes)


def _platform(typed: str) -> Platform:
    if squash(typed) == "kubevirt":
        raise InputError(
            "KubeVirt encrypts migrations in a proxy of its own, so it has no tunnel to set. "
            f"Import its log, and leave out --for, which takes {', '.join(PLATFORMS)}"
        )
    with located("--for"):
        return PLATFORMS[choice(*PLATFORMS)(typed)]


def _size(option: str, typed: str) -> float:
    if (size := _positive(option, units.size_bytes, typed)) > MOST_BYTES:
        raise InputError(f"{option} {typed} is more than any VM has")
    return size


def _positive(option: str, parse: Callable[[str], float], typed: str) -> float:
    with located(option):
        value = parse(typed)
    if not value:
        raise InputError(f"{option} must be more than zero, and is {typed}")
    return value
