"""Where packets come from: a packet socket for root, and tcpdump under sudo for anyone else."""

from __future__ import annotations

import array
import fcntl
import os
import pwd
import re
import select
import signal
import socket
import struct
import subprocess
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from .links import Link, LinkRole

#: Size, ethertype, interface, whether the host sent it, and the time. The bytes are in `data`.
Packet = tuple[int, int, int, bool, float]

IDLE_S = 0.02
#: With BIG TCP, one offloaded segment can be this long.
_LONGEST = 512 << 10
#: Only packets up to this size are read from a guest's interface: enough to locate the VM.
_SMALL = 256
#: The most interfaces in the BPF filter. More would exceed older kernels' 20 KiB per socket.
_MOST_FILTERED = 400
_ETH_P_ALL = 3
_SO_ATTACH_FILTER, _SO_TIMESTAMP, _SO_RCVBUFFORCE = 26, 29, 33
_SOL_PACKET, _PACKET_STATISTICS = 263, 6
_F_SETPIPE_SZ = 1031
_TIMEVAL = struct.Struct("ll")
_PCAP_HEADER_BYTES = 24
_PCAP_RECORD = struct.Struct("IIII")
_COOKED_HEADER = struct.Struct("!H2xI2xB9x")


class Refused(Exception):
    """The capture could not start or continue. The message usually quotes sudo or tcpdump."""


def tcpdump_command(path: str, user: str) -> list[str]:
    """Returns the exact tcpdump command line that sudo must allow.

    With -Z, tcpdump gives up root once its socket is open, so its user can also end it.
    """
    options = "-i any -y LINUX_SLL2 -p -n -s 0 -B 262144 -U -w - -Z"
    return [path, *options.split(), user]


class PacketSocket:
    #: The longest that a packet is held back before `receive` can return it.
    latency_s = 0.0

    def __init__(self) -> None:
        self.data = bytearray(_LONGEST)
        self._numbers: dict[str, int] = {}
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_ETH_P_ALL))
        # The queue takes memory only while the capture lags. The kernel doubles the figure.
        available = re.findall(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
        room = min(int(available[0]) * 1024 // 8, 512 << 20)
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, room)
        except PermissionError:
            # The root of a container gets no more than net.core.rmem_max.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, room)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
        idle = _TIMEVAL.pack(0, round(IDLE_S * 1e6))
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, idle)

    def receive(self) -> Packet | None:
        try:
            size, extra, _, link = self._socket.recvmsg_into([self.data], 64)
        except BlockingIOError:
            return None
        seconds, microseconds = _TIMEVAL.unpack(extra[0][2])
        outgoing = link[2] == socket.PACKET_OUTGOING
        number = self._numbers.get(link[0]) or self._number_of(link[0])
        return size, link[1], number, outgoing, seconds + microseconds / 1e6

    def close(self) -> int | None:
        """Ends the capture, and returns how many packets the kernel dropped."""
        with self._socket:
            counts = self._socket.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8)
        return int(struct.unpack("II", counts)[1])

    def _number_of(self, name: str) -> int:
        try:
            return socket.if_nametoindex(name)
        except OSError:
            return 0

    def select(self, links: Collection[Link]) -> None:
        """Sets a BPF filter: all packets on NICs and new interfaces, only small ones on taps."""
        load_interface, load_size = (0x20, 0, 0, 0xFFFFF008), (0x80, 0, 0, 0)
        skip_unless_equal, skip_if_greater, jump, keep_bytes = 0x15, 0x25, 0x05, 0x06
        self._numbers = {link.name: link.number for link in links}
        inside = [link for link in links if link.role is not LinkRole.CARD][:_MOST_FILTERED]
        steps = [load_interface]
        for position, link in enumerate(inside, start=1):
            ignored = link.role in (LinkRole.STACKED, LinkRole.LOOPBACK)
            to_end = (jump, 0, 0, 2 * (len(inside) - position) + 1)
            steps += [(skip_unless_equal, 0, 1, link.number)]
            steps += [(keep_bytes, 0, 0, 0) if ignored else to_end]
        steps += [(keep_bytes, 0, 0, _LONGEST), load_size, (skip_if_greater, 1, 0, _SMALL)]
        steps += [(keep_bytes, 0, 0, _SMALL), (keep_bytes, 0, 0, 0)]
        code = array.array("B", b"".join(struct.pack("HBBI", *step) for step in steps))
        program = struct.pack("HP", len(steps), code.buffer_info()[0])
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)


class Tcpdump:
    #: The kernel hands over a part-filled buffer within two of tcpdump's one-second timeouts.
    latency_s = 2.1

    def __init__(self, path: str) -> None:
        self.data = bytearray(_LONGEST)
        self._view = memoryview(self.data)
        self._head = memoryview(bytearray(_PCAP_RECORD.size + _COOKED_HEADER.size))
        self._started = False
        # `close` signals the process group. A session's leader has one of its own already.
        with suppress(PermissionError):
            os.setpgid(0, 0)
        self._process = subprocess.Popen(
            ["sudo", "-n", *tcpdump_command(path, pwd.getpwuid(os.getuid()).pw_name)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, "LC_ALL": "C"},
        )
        assert self._process.stdout and self._process.stderr
        self._pipe, self._messages = self._process.stdout.fileno(), self._process.stderr
        fcntl.fcntl(self._pipe, _F_SETPIPE_SZ, 1 << 20)
        messages = b""
        while b"listening on" not in (line := self._messages.readline()):
            if not line:
                raise Refused(messages.decode(errors="replace"))
            messages += line

    def select(self, links: Collection[Link]) -> None:
        """Does nothing, since the sudo rule fixes tcpdump to capture on every interface."""

    def receive(self) -> Packet | None:
        if not select.select([self._pipe], [], [], IDLE_S)[0]:
            return None
        if not self._started:
            self._fill(self._view[:_PCAP_HEADER_BYTES])
            self._started = True
            return None
        self._fill(self._head)
        seconds, microseconds, size, _ = _PCAP_RECORD.unpack_from(self._head)
        ethertype, interface, kind = _COOKED_HEADER.unpack_from(self._head, _PCAP_RECORD.size)
        size -= _COOKED_HEADER.size
        self._fill(self._view[:size])
        outgoing = kind == socket.PACKET_OUTGOING
        return size, ethertype, interface, outgoing, seconds + microseconds / 1e6

    def close(self) -> int | None:
        """Ends tcpdump, and returns how many packets the kernel dropped, if it says."""
        # sudo belongs to root. The signal reaches tcpdump through this program's process group.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(os.getpid(), signal.SIGTERM)
        while os.read(self._pipe, _LONGEST):
            pass
        dropped = re.search(rb"(\d+) packets? dropped by kernel", self._messages.read())
        return int(dropped[1]) if dropped else None

    def _fill(self, view: memoryview) -> None:
        while view:
            if not (size := os.readv(self._pipe, [view])):
                raise Refused("tcpdump ended: " + self._messages.read().decode(errors="replace"))
            view = view[size:]
