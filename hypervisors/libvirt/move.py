"""One migration between two libvirt daemons."""

import dataclasses
import json
import logging
import secrets
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from secmig.hosts.host import Host
from secmig.hosts.route import Carrier, StreamPath, Tcp
from secmig.hosts.shell import Shell
from secmig.hosts.templates import script
from secmig.hypervisors.contract import Machine, Mirrored, Move, MoveSettings, MoveStatus, Usage
from secmig.hypervisors.libvirt.bindings import bindings, qemu_bindings
from secmig.hypervisors.libvirt.daemon import (
    CERTIFICATES,
    LINKS,
    QEMU_MIGRATION,
    explained,
)
from secmig.hypervisors.libvirt.domain import LibvirtDomain, reserve
from secmig.hypervisors.qemu.options import UNCAPPED_MBIT_S, dirty_pages, passes
from secmig.records.qemu_limits import ZLIB_0
from secmig.records.units import MIB

log = logging.getLogger("secmig.commands")

CANCEL_TIMEOUT_S = 10
STATS_WAIT_S = 0.5


@contextmanager
def libvirt_move(
    source: LibvirtDomain,
    machine: Machine,
    destination: Host,
    path: StreamPath,
    settings: MoveSettings,
    disk_path: StreamPath | None,
) -> Iterator[Move]:
    if keys := path.credentials:
        offer = Path(__file__).parent / "certificates.sh"
        source.host.run(
            script(offer, keys.source, CERTIFICATES, keys.hostname, destination.address)
        )
        destination.run(script(offer, keys.destination, CERTIFICATES))
    tunnel = (
        path.listen if path.carrier is Carrier.LIBVIRT and isinstance(path.listen, Tcp) else None
    )
    with reserve(destination, machine, tunnel) as arrival, ExitStack() as stack:
        with explained(source.host, "set the migration up"):
            move = LibvirtMove(stack, source, arrival, path, settings, disk_path)
        yield move


class LibvirtMove(Move):
    def __init__(
        self,
        stack: ExitStack,
        source: LibvirtDomain,
        arrival: LibvirtDomain,
        path: StreamPath,
        settings: MoveSettings,
        disk_path: StreamPath | None,
    ) -> None:
        self._libvirt = libvirt = bindings()
        self._stack, self._source, self._arrival, self._path = stack, source, arrival, path
        self._handle = source.handle()
        self._stats: dict[str, int] = {}
        self._final: dict[str, int] | None = None
        self._expected_ms: float | None = None
        self._moments: dict[str, float] = {}
        self._changed = threading.Event()
        self._switch_wanted = self._accepted = False
        self._pool = ThreadPoolExecutor(2)
        stack.callback(self._pool.shutdown, wait=False)
        self._asked: Future[dict[str, int]] | None = None
        self._usages = [Usage(0, 0, 0), Usage(0, 0, 0)]
        self._flags = libvirt.VIR_MIGRATE_LIVE
        if settings.postcopy:
            self._flags |= libvirt.VIR_MIGRATE_POSTCOPY
        self._parameters = self._addresses()
        self._parameters["bandwidth"] = round(UNCAPPED_MBIT_S * 1e6 / 8 / MIB)
        if settings.auto_converge:
            self._flags |= libvirt.VIR_MIGRATE_AUTO_CONVERGE
        if settings.multifd:
            self._flags |= libvirt.VIR_MIGRATE_PARALLEL
            self._parameters["parallel.connections"] = settings.channels
        if settings.compression:
            self._flags |= libvirt.VIR_MIGRATE_COMPRESSED
            self._parameters["compression"] = settings.compression
        if settings.compression == ZLIB_0:
            self._parameters["compression"] = "zlib"
            # libvirt-python gives `compression.zlib.level` a type that the daemon refuses.
            level = {"execute": "migrate-set-parameters", "arguments": {"multifd-zlib-level": 0}}
            qemu_bindings().qemuMonitorCommand(self._handle, json.dumps(level), 0)
        self._disk = Mirrored() if disk_path else None
        if disk_path:
            self._flags |= libvirt.VIR_MIGRATE_NON_SHARED_DISK
            self._parameters["disks_uri"] = self._uri(disk_path)
        if settings.downtime_limit_ms is not None:
            self._handle.migrateSetMaxDowntime(round(settings.downtime_limit_ms))
        for end in (source, arrival):
            end.libvirtd.listeners[end.name] = partial(self._on_event, end)
            stack.callback(end.libvirtd.listeners.pop, end.name)

    def _addresses(self) -> dict[str, object]:
        dial, keys = self._path.dial, self._path.credentials
        if self._path.carrier is Carrier.LIBVIRT:
            self._flags |= self._libvirt.VIR_MIGRATE_PEER2PEER | self._libvirt.VIR_MIGRATE_TUNNELLED
            return {}
        addresses: dict[str, object] = {"migrate_uri": self._uri(self._path)}
        if isinstance(dial, Tcp):
            addresses["listen_address"] = dial.address
        if keys:
            self._flags |= self._libvirt.VIR_MIGRATE_TLS
            addresses["tls.destination"] = keys.hostname
        return addresses

    def _uri(self, path: StreamPath) -> str:
        dial, listen = path.dial, path.listen
        if isinstance(dial, Tcp):
            return f"tcp://{dial.address}:{dial.port}"
        # libvirt takes one path for both ends, so each host gets a link to its own end's folder.
        assert not isinstance(listen, Tcp)
        link = LINKS / secrets.token_hex(4)
        self._source.host.run(["ln", "-s", dial.parent, link])
        self._arrival.host.run(["ln", "-s", listen.parent, link])
        return f"unix://{link / dial.name}"

    def _on_event(self, end: LibvirtDomain, kind: str, *details: Any) -> None:
        if kind == "LIFECYCLE":
            self._on_lifecycle(end, *details)
        elif kind == "JOB_COMPLETED" and end is self._source:
            (self._final,) = details
        elif kind == QEMU_MIGRATION and end is self._arrival:
            self._accepted |= details == ("active",)
        elif kind == QEMU_MIGRATION:
            self._moments.setdefault("memory began", time.monotonic())
            if details == ("completed",):
                # libvirt ends this QEMU as soon as the destination runs.
                self._usages[0] = end.usage() or self._usages[0]
        self._changed.set()

    def _on_lifecycle(self, end: LibvirtDomain, event: int, detail: int) -> None:
        now, libvirt = time.monotonic(), self._libvirt
        if end is self._source and event == libvirt.VIR_DOMAIN_EVENT_SUSPENDED:
            self._moments.setdefault("stopped", now)
            if detail == libvirt.VIR_DOMAIN_EVENT_SUSPENDED_POSTCOPY:
                self._moments["switched"] = now
        elif end is self._arrival and event == libvirt.VIR_DOMAIN_EVENT_RESUMED:
            postcopy = detail == libvirt.VIR_DOMAIN_EVENT_RESUMED_POSTCOPY
            self._moments["switched" if postcopy else "finished"] = now

    def start(self) -> None:
        log.debug(
            "%s libvirt migrate %s flags=%#x", self._source.host.name, self._parameters, self._flags
        )
        self._job: Future[None] = self._pool.submit(self._migrate)
        self._job.add_done_callback(lambda _: self._changed.set())

    def _migrate(self) -> None:
        dial, keys = self._path.dial, self._path.credentials
        with explained(self._source.host, "migrate the guest"):
            if self._path.carrier is Carrier.LIBVIRT and keys and isinstance(dial, Tcp):
                peer = f"qemu+tls://{keys.hostname}:{dial.port}/system?pkipath={CERTIFICATES}"
                self._handle.migrateToURI3(peer, self._parameters, self._flags)
            else:
                self._handle.migrate3(self._arrival.connection, self._parameters, self._flags)

    def switch_to_postcopy(self) -> None:
        self._switch_wanted = True

    def poll(self, wait_s: float) -> MoveStatus:
        # libvirt refuses the switch until QEMU has begun, and no event says when that is.
        copying_disk = self._disk and "memory began" not in self._moments
        self._changed.wait(0.01 if self._switch_wanted and not copying_disk else wait_s)
        self._changed.clear()
        if done := self._job.done():
            self._job.result()
        stats: dict[str, int] = {}
        with suppress(self._libvirt.libvirtError):
            if not (done or self._final) and "memory_iteration" in (stats := self._job_stats()):
                self._stats = stats
            if self._switch_wanted and self._stats:
                self._handle.migrateStartPostCopy()
                self._switch_wanted = False
        self._usages[0] = self._source.usage() or self._usages[0]
        if self._disk and "disk_processed" in (stats := self._final or stats):
            ready_at = self._moments.get("memory began")
            self._disk = Mirrored(stats["disk_processed"], stats["disk_remaining"], ready_at)
        status = self._status(finished=done and "finished" in self._moments and bool(self._final))
        return dataclasses.replace(status, disk=self._disk)

    def _job_stats(self) -> dict[str, int]:
        """Empty while QEMU does not answer, as during the last round. libvirt waits for ever."""
        self._asked = self._asked or self._pool.submit(self._handle.jobStats)
        if not wait([self._asked], STATS_WAIT_S).done:
            return {}
        answered, self._asked = self._asked, None
        return answered.result()

    def _status(self, finished: bool) -> MoveStatus:
        stats, switched = self._final or self._stats, "switched" in self._moments
        if not stats:
            return MoveStatus()
        if not (self._final or switched):
            self._expected_ms = stats.get("downtime", self._expected_ms)
        zero_pages = stats.get("memory_constant", 0)
        # A page that overflows xbzrle is among the normal ones too.
        encoded = stats.get("compression_pages", 0) - stats.get("compression_overflow", 0)
        pages = stats.get("memory_normal", 0) + zero_pages + encoded
        ended = "stopped" in self._moments
        return MoveStatus(
            round=passes(stats["memory_iteration"], ended),
            bytes_sent=stats["memory_processed"],
            remaining_bytes=stats["memory_remaining"],
            pages_sent=pages,
            zero_pages=zero_pages,
            dirty_pages=dirty_pages(pages, stats["memory_remaining"], stats["memory_total"]),
            dirty_pages_per_s=None if ended else stats["memory_dirty_rate"],
            downtime_expected_ms=self._expected_ms,
            downtime_ms=stats.get("downtime") if finished else None,
            total_time_s=stats["time_elapsed"] / 1000 if finished else None,
            network_faults=stats.get("memory_postcopy_requests") if switched else None,
            switched=switched,
            stopped_at=self._moments.get("stopped"),
            finished_at=self._moments["finished"] if finished else None,
        )

    def cancel(self) -> bool:
        if "switched" in self._moments:
            return False
        self._pool.submit(self._handle.abortJob)
        # A QEMU in its last round does not hear the request.
        if not wait([self._job], CANCEL_TIMEOUT_S * self._source.host.time_scale).done:
            return False
        with suppress(self._libvirt.libvirtError):
            return bool(self._handle.state()[0] == self._libvirt.VIR_DOMAIN_RUNNING)
        return False

    def usage(self) -> tuple[Usage, Usage]:
        for index, end in enumerate((self._source, self._arrival)):
            usage = end.usage() or self._usages[index]
            if self._path.carrier is Carrier.LIBVIRT:
                usage = dataclasses.replace(usage, tunnel_cpu_s=end.daemon_cpu_s())
            self._usages[index] = usage
        return self._usages[0], self._usages[1]

    def arrived(self) -> Shell:
        return self._stack.enter_context(self._arrival.console())

    def accepted(self) -> bool | None:
        # A daemon that has gone may have taken its last events with it.
        alive = self._arrival.connection.isAlive() and self._source.usage()
        return self._accepted or (False if alive else None)

    def process_ids(self) -> tuple[int | None, int | None]:
        return self._source.process_id(), self._arrival.process_id()
