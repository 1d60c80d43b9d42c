"""The CPU models and flags that a QEMU has."""

import difflib
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from secmig.hosts import qemu
from secmig.hosts.host import Host
from secmig.hypervisors import cpu_flags
from secmig.hypervisors.contract import HOST_CPU, HOST_CPU_WITHOUT_AES

#: QEMU lists these, and a 64-bit guest does not boot on them.
_WITHOUT_LONG_MODE = re.compile(r"(486|athlon|base|coreduo|kvm32|n270|pentium\d?|qemu32)(-v\d+)?")


@cache
def _listing(host: Host) -> tuple[str, str]:
    listing = host.run([*qemu.command(host), "-cpu", "help"])
    models, _, flags = listing.partition("Recognized CPUID flags:")
    return models, flags


def on(host: Host) -> list[str]:
    # Before 9.1, each line starts with the architecture.
    return re.findall(r"^(?:x86| ) (\S+)", _listing(host)[0], re.MULTILINE)


def flags_on(host: Host) -> list[str]:
    return _listing(host)[1].split()


@cache
def on_own_hosts() -> list[str]:
    """`plan` starts nothing, so the lists are kept in files. A test compares them with QEMU's."""
    return Path(__file__).with_name("cpu-models.txt").read_text(encoding="utf-8").split()


@cache
def own_flags() -> list[str]:
    return Path(__file__).with_name("cpu-flags.txt").read_text(encoding="utf-8").split()


def spelled(flag: str, known: Sequence[str]) -> str | None:
    """QEMU's own spelling, which may differ in its punctuation."""
    return next((model for model in known if cpu_flags.plain(model) == cpu_flags.plain(flag)), None)


def refusal(cpu_model: str, models: Sequence[str], flags: Sequence[str]) -> str | None:
    model, asked = cpu_flags.split(cpu_model)
    if _WITHOUT_LONG_MODE.fullmatch(model):
        return f"the CPU model {model} cannot run a 64-bit guest"
    if model not in (HOST_CPU, HOST_CPU_WITHOUT_AES, *models):
        return f"QEMU has no CPU model {model}; {_hint(model.title(), models)}"
    if unknown := [flag for flag in asked if not spelled(flag, flags)]:
        return f"QEMU has no CPU flag {unknown[0]}; {_hint(unknown[0], flags)}"
    return None


def _hint(name: str, known: Sequence[str]) -> str:
    near = difflib.get_close_matches(name, known, cutoff=0.5)
    return f"the nearest are {', '.join(near)}" if near else "see `qemu-system-x86_64 -cpu help`"
