"""The flags that a `cpu_model` adds or takes away, as in `EPYC-v4,+vaes,-avx`."""

import re

from secmig.hosts.shell import Shell
from secmig.records.errors import InputError
from secmig.records.factors import squash

_FLAG = re.compile(r"([+-]?)([a-z0-9][a-z0-9_.-]*)(?:=(on|off))?")
#: Where Linux's name differs from QEMU's in more than punctuation.
_IN_LINUX = {
    "sse3": "pni",
    "invtsc": "nonstop_tsc",
    "tsc-deadline": "tsc_deadline_timer",
    "spec-ctrl": "ibrs",
    "amd-ssbd": "ssbd",
    "amd-stibp": "stibp",
    "pmu": "arch_perfmon",
}

#: `host-no-aes` hides these.
AES = ("aes", "pclmulqdq", "vaes", "vpclmulqdq")


def split(cpu_model: str) -> tuple[str, dict[str, bool]]:
    """The model, and whether each flag is wanted. `flag=on` and `flag=off` are read too."""
    model, *written = (part.strip() for part in cpu_model.split(","))
    flags: dict[str, bool] = {}
    for text in filter(None, written):
        if not (match := _FLAG.fullmatch(text.lower())) or (match[1] and match[3]):
            raise InputError(f"{text!r} is not a CPU flag; write one like '+vaes' or '-aes'")
        name, wanted = match[2].replace("_", "-"), match[1] != "-" and match[3] != "off"
        if flags.setdefault(name, wanted) != wanted:
            raise InputError(f"{cpu_model!r} both adds {name} and takes it away")
    return model, flags


def joined(model: str, flags: dict[str, bool]) -> str:
    return ",".join([model, *("-+"[wanted] + name for name, wanted in flags.items())])


def missing(guest: Shell, cpu_model: str) -> str | None:
    """The flags that the guest's kernel does not show as they were asked for."""
    if not (flags := split(cpu_model)[1]):
        return None
    listed = set(map(plain, guest.run(["grep", "-m1", "^flags", "/proc/cpuinfo"]).split()))
    unmet = {
        name: wanted
        for name, wanted in flags.items()
        if wanted != (plain(_IN_LINUX.get(name, name)) in listed)
    }
    return joined("", unmet).lstrip(",") or None


def plain(flag: str) -> str:
    return squash(flag).replace(".", "")
