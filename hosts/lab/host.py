"""A lab host: namespaces over the cached Debian root."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

import psutil

from secmig.hosts.host import START_TIMEOUT_S, Host
from secmig.hosts.images.cache import Image, cache_folder
from secmig.hosts.lab.cgroup import CpuLimit, cpu_controller
from secmig.hosts.process import Process
from secmig.hosts.profiles import LabProfile
from secmig.hosts.shell import Command
from secmig.hosts.templates import SCRIPTS, script
from secmig.records.errors import SecmigError
from secmig.records.factors import Scalar

CACHE = PurePosixPath("/var/cache/secmig")
#: lab-host.sh mounts here the files among which another build of QEMU runs.
BUILD_ROOT = "/build"

WITHOUT_AES_NI = {
    # Clears AES-NI and PCLMULQDQ, and then their vector forms, which GCM would take by themselves.
    # OpenSSL zeroes the later words unless they are named.
    "OPENSSL_ia32cap": "~0x200000200000000:~0x60000000000:~0:~0:~0",
    # GnuTLS then falls back on Nettle, which would find AES-NI for itself.
    "GNUTLS_CPUID_OVERRIDE": "0x1",
    "NETTLE_FAT_OVERRIDE": "none",
}
_NAMESPACES = ["--net", "--mount", "--pid", "--uts", "--ipc"]


class LabHost(Host):
    type = "lab"
    bridge = "br0"
    shares_kernel = True
    #: The bridge that this host's port is on, and the port's name there.
    port: "tuple[LabHost, str]"

    def __init__(self, name: str, programs: Image | None, profile: LabProfile) -> None:
        super().__init__(name, programs)
        self._profile = profile
        self._limit: CpuLimit | None = None
        self._link_mbit_s: float | None = None
        self.environment: Mapping[str, str] = {} if profile.aes_ni else WITHOUT_AES_NI
        self._cache = CACHE
        if profile.build:
            self.build, self.in_build = profile.build, ("chroot", BUILD_ROOT)
            self.qemu_paths = self.qemu_paths if profile.build_image else (profile.build,)
            # A build of the user's sees this machine's files, so the images keep their path.
            self._cache = PurePosixPath(cache_folder())

    @contextmanager
    def running(
        self, folder: Path, store: Path, devices: list[str], image: Image | None
    ) -> Iterator[None]:
        """Every process of the host dies with its init, and the init with the controller."""
        root = (image or self._profile.images[0]).ensure() / "root"
        self.software, build_root = root.parent.name, ""
        if release := self._profile.build_image:
            self.software += f" {release.path.name}"
            build_root = str(release.ensure() / "root")
        elif self.build:
            # The user may rebuild it between runs, so no guest that it saves is kept.
            self.software, build_root = None, "/"
        folder.mkdir(mode=0o700)
        self.folder, self.store = PurePosixPath(folder), PurePosixPath(store)
        if self._profile.cpu_pct:
            self._limit = CpuLimit(
                cpu_controller(), folder.parent, folder.name, self._profile.cpu_pct
            )
        mounts = (root, build_root, cache_folder(), self._cache, folder, store)
        init = script(SCRIPTS / "lab-host.sh", *mounts, folder.name, *devices)
        unshare = ["unshare", *_NAMESPACES, "--fork", "--kill-child", *init]
        with Process(self.name, init, unshare) as self._init:
            self._init.expect("^ready$", START_TIMEOUT_S)
            self.init_pid = psutil.Process(self._init.local_pid).children()[0].pid
            yield

    @property
    def alive(self) -> bool:
        return self._init.running

    @cached_property
    def cores(self) -> float:
        return min(int(self.run(["nproc"])), (self._profile.cpu_pct or math.inf) / 100)

    def wrap(self, command: Command) -> Command:
        # The id of an init that has ended may soon be another process's.
        if not self.alive:
            raise SecmigError(f"the lab host {self.name} has died")
        path = "/usr/local/bin:/usr/sbin:/usr/bin"
        settings = {"PATH": path, "HOME": "/root", "LANG": "C.UTF-8"}
        core = str(max(os.sched_getaffinity(0)))
        return [
            *(self._limit.prefix if self._limit else []),
            *(("taskset", "--cpu-list", core) if self._profile.pinned else ()),
            *("nsenter", f"--target={self.init_pid}", *_NAMESPACES),
            *("/usr/bin/env", "-i"),
            *(f"{name}={value}" for name, value in {**settings, **self.environment}.items()),
            *command,
        ]

    def stage(self, image: Image) -> PurePosixPath:
        return self._cache / image.ensure().name

    def reach(self, socket: PurePosixPath) -> AbstractContextManager[Path]:
        return nullcontext(Path(socket))

    def read(self, *patterns: str) -> str:
        # No process is started, so that reading costs a timed host nothing.
        in_namespace = (pattern.replace("/proc/net/", "/proc/1/net/") for pattern in patterns)
        return read_under(Path(f"/proc/{self.init_pid}/root"), *in_namespace)

    def limit_link(self, mbit_s: float | None) -> None:
        if mbit_s == self._link_mbit_s:
            return
        for host, interface in (self.port, (self, "eth0")):
            if mbit_s is None:
                host.run(["tc", "qdisc", "delete", "dev", interface, "root"])
                continue
            # The bucket holds 2 ms of traffic, and at least one offloaded segment. A short
            # queue keeps the heartbeat from waiting behind the migration.
            burst = max(round(mbit_s * 250), 80_000)
            bucket = ["tbf", "rate", f"{mbit_s * 1000:.0f}kbit", "burst", str(burst)]
            host.run(
                ["tc", "qdisc", "replace", "dev", interface, "root", *bucket, "latency", "5ms"]
            )
        self._link_mbit_s = mbit_s

    def limit_cpu(self, limited: bool) -> None:
        if self._limit:
            self._limit.enforce(limited)

    def throttled_s(self) -> float | None:
        return self._limit.throttled_s() if self._limit else None

    def limits(self) -> dict[str, Scalar]:
        limits: dict[str, Scalar] = {"pinned": True} if self._profile.pinned else {}
        return {"cpu_pct": self._profile.cpu_pct, "aes_ni": self._profile.aes_ni} | limits


def read_under(root: Path, *patterns: str) -> str:
    """Joins the files that match. Those that vanish meanwhile are left out."""
    texts = []
    for path in (path for pattern in patterns for path in root.glob(pattern.lstrip("/"))):
        with suppress(OSError):
            texts.append(path.read_text(errors="replace"))
    return "".join(texts)
