"""`redis` and `postgres`: Debian's servers, with their data in the guest's memory."""

import hashlib
import hmac
import secrets
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from secmig.hosts.images.cache import Image
from secmig.hosts.images.roots import debian_root
from secmig.hosts.images.steps import root_step
from secmig.hosts.templates import script
from secmig.records.errors import CommandError, InputError
from secmig.records.factors import Factor, whole
from secmig.records.units import KIB, MIB
from secmig.workloads.contract import Site
from secmig.workloads.load import Load, LoadCheck
from secmig.workloads.memory.load import WORKING_SET
from secmig.workloads.services.requests import CLIENT, ServiceClient, service_client

#: A server may take this long to start under emulation, beside the time to fill its memory.
START_TIMEOUT_S = 300
_HERE = Path(__file__).parent
_ROOT = debian_root("services-root", "redis-server postgresql")
#: Where the guest has that root, writable.
_INSIDE = ("chroot", "/run/services/tree")
ROW_BYTES = KIB


def _pack(folder: Path) -> None:
    root_step(script(_HERE / "pack.sh", _ROOT.path / "root", folder))


def _request_rate(value: object) -> int:
    try:
        return whole(1, 20_000)(str(value).removesuffix("/s"))
    except InputError:
        raise InputError(f"{value!r} is not from 1 to 20000 requests a second") from None


@dataclass(frozen=True)
class Redis(Load):
    working_set_bytes: int
    request_rate_per_s: int

    factors = (WORKING_SET, Factor("request_rate", 100, _request_rate, "per_s"))
    programs = (CLIENT,)
    needs_client = needs_windows = True
    own_guest_because = "the servers run from a disk that secmig gives its own guests"
    disk = Image("services", [_ROOT, _HERE / "pack.sh"], _pack)
    program_bytes = 16 * MIB
    server: ClassVar[str] = "redis"

    @property
    def held_bytes(self) -> int:
        return self.working_set_bytes * 5 // 4

    def as_saved(self) -> Load:
        return type(self)(self.working_set_bytes, 0)

    def prepare(self, site: Site, timeout_s: float) -> None:
        assert site.disk
        site.shell.run(script(_HERE / "mount.sh", site.disk))
        timeout_s += START_TIMEOUT_S
        self._tell(site, "start", site.address, self._rows, timeout_s=timeout_s)

    @contextmanager
    def running(self, site: Site) -> Iterator[ServiceClient]:
        def admit(password: str) -> None:
            self._tell(site, "admit", self._digest(password))

        assert site.address
        rate = self.request_rate_per_s
        with service_client(
            site.peers[0], self.server, site.address, admit, self._rows, rate
        ) as made:
            yield made

    def check(self, site: Site, timeout_s: float) -> LoadCheck:
        try:
            self._tell(site, "ping", timeout_s=timeout_s)
        except CommandError as error:
            return LoadCheck(failure=f"{self.server} has stopped: {error}")
        return LoadCheck()

    @property
    def _rows(self) -> int:
        return self.working_set_bytes // ROW_BYTES

    def _digest(self, password: str) -> str:
        """Commands are logged, so the server is given only this."""
        return hashlib.sha256(password.encode()).hexdigest()

    def _tell(self, site: Site, *words: object, timeout_s: float = 120) -> None:
        site.shell.run([*_INSIDE, *script(_HERE / f"{self.server}.sh", *words)], timeout_s)


@dataclass(frozen=True)
class Postgres(Redis):
    server = "postgres"

    @property
    def held_bytes(self) -> int:
        """The table, its copy in the server's buffers, the log, and the server's processes."""
        return self.working_set_bytes * 5 // 4 + 56 * MIB

    def _digest(self, password: str) -> str:
        """A SCRAM verifier (RFC 5803), with which nobody can log in."""
        salt, rounds = secrets.token_bytes(16), 4096
        salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, rounds)
        client, server = (
            hmac.digest(salted, key, "sha256") for key in (b"Client Key", b"Server Key")
        )
        parts = (salt, hashlib.sha256(client).digest(), server)
        return "SCRAM-SHA-256${}:{}${}:{}".format(
            rounds, *(b64encode(part).decode() for part in parts)
        )
