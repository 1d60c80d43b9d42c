"""The rpc kind of study: its factors, and one trial at a site."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from secmig.hosts.images.programs import Program
from secmig.records.errors import InputError, SecmigError
from secmig.records.factors import Factor, Scalar, choice, whole
from secmig.workloads.contract import Benchmark, Place, Site
from secmig.workloads.reports import ProgramReport, python_report

SERVICE = Program("secmig_rpc", Path(__file__).parent / "guest")

_PACKAGES = {"Cryptodome": "python3-pycryptodome (pycryptodomex, with pip)", "openssl": "openssl"}
_EMULATION_SLOWDOWN = 25


class _RpcReport(ProgramReport):
    times: dict[str, float]
    #: The forged requests that the server did not refuse.
    accepted: list[str]
    library_version: str


def _key_bits(value: object) -> int:
    # Cryptodome makes no smaller RSA key, and OpenSSL rounds some odd sizes down.
    bits = whole(1024, 8192)(value)
    if bits % 8:
        raise InputError(f"{value!r} is not a multiple of 8, as an RSA key size must be")
    return bits


@dataclass(frozen=True)
class RpcBenchmark(Benchmark):
    phase: str
    key_bits: int | None
    clients: int
    requests: int | None
    algorithm: str | None

    factors = (
        Factor("phase", "setup", choice("setup", "request")),
        Factor("key_bits", 2048, _key_bits),
        Factor("clients", 1, whole(1, 100)),
        Factor("requests", 10, whole(1, 100_000)),
        Factor("algorithm", "aes", choice("aes", "rsa")),
    )
    programs = (SERVICE,)

    def settled(self, place: Place) -> Self:
        if self.phase == "setup":
            return replace(self, requests=None, algorithm=None)
        return replace(self, key_bits=None) if self.algorithm == "aes" else self

    def estimate_s(self, emulated: bool) -> float:
        clients, requests = self.clients, self.requests or 0
        if self.key_bits is None:
            seconds = 0.001 * clients * requests
        else:
            scale = self.key_bits / 2048
            # The search for primes has a long tail, which the constant term allows for.
            key_s = 0.1 + 0.5 * scale**4
            seconds = key_s
            if self.phase == "setup":
                seconds += clients * key_s
            else:
                seconds += 0.012 * max(1, scale**2) * clients * requests
        return (0.2 + seconds) * (_EMULATION_SLOWDOWN if emulated else 1)

    def measure(self, site: Site, timeout_s: float) -> Mapping[str, Scalar]:
        options = {"clients": self.clients, "requests": self.requests, "key-bits": self.key_bits}
        arguments = [self.phase, *(f"--{name}={level}" for name, level in options.items() if level)]
        result = python_report(_RpcReport, site, SERVICE, arguments, _PACKAGES, timeout_s)
        if result.accepted:
            raise SecmigError(
                f"on {site.shell.name}, the server accepted {' and '.join(result.accepted)}"
            )
        return result.times | {"verified": True, "library_version": result.library_version}
