"""Starts a guest's heartbeat, and receives it outside the guest."""

import random
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import IPv4Interface
from pathlib import Path, PurePosixPath

from secmig.audit.vm import OwnVm
from secmig.hosts.host import START_TIMEOUT_S, Host
from secmig.hosts.images.bootable import GUEST_PROGRAMS
from secmig.hosts.images.programs import Program
from secmig.hosts.shell import Command
from secmig.hypervisors.console import connect
from secmig.hypervisors.contract import Guest, Move
from secmig.migration.beats import Beat
from secmig.migration.description import Testbed
from secmig.records.errors import SecmigError

HEARTBEAT = Program("heartbeat", Path(__file__).parent / "heartbeat.c")
PERIOD_US = 5000
REQUEST_PERIOD_US = SSH_PERIOD_US = 10_000
#: A guest that sends nothing for this long has died.
SILENCE_TIMEOUT_S = 30

#: The layout of a beat's Ethernet frame: the IP protocol, the UDP port and the three counters.
_FRAME = struct.Struct("<23xB12x2s4x3Q8x")


class Heartbeat:
    def __init__(self, silence_timeout_s: float) -> None:
        self._silence_timeout_s = silence_timeout_s
        self._stamped: list[Beat] = []
        # The offset from the client's clock to ours, estimated from the least delayed beat.
        self._offset_s = float("inf")
        self._arrived = threading.Condition()

    def add(self, beat: Beat) -> None:
        with self._arrived:
            self._offset_s = min(self._offset_s, time.monotonic() - beat.at)
            self._stamped.append(beat)
            self._arrived.notify_all()

    def beats(self) -> list[Beat]:
        """Returns the beats in order, on the clock of `time.monotonic()`."""
        with self._arrived:
            return sorted(map(self._shifted, self._stamped), key=lambda beat: beat.at)

    def await_beat(self, wanted: Callable[[Beat], bool], timeout_s: float, what: str) -> Beat:
        """Waits until the newest beat satisfies `wanted`. Raises early if the guest goes silent."""
        deadline = time.monotonic() + timeout_s
        with self._arrived:
            while not (self._stamped and wanted(newest := self._shifted(self._stamped[-1]))):
                if not self._arrived.wait(self._silence_timeout_s):
                    silence = f"{self._silence_timeout_s:.0f} s"
                    raise SecmigError(f"the guest was silent for {silence}, in the wait for {what}")
                if time.monotonic() > deadline:
                    raise SecmigError(f"the client waited {timeout_s:.0f} s in vain for {what}")
            return newest

    def _shifted(self, beat: Beat) -> Beat:
        return beat._replace(at=beat.at + self._offset_s)


@contextmanager
def listen(guest: Guest, move: Move, testbed: Testbed, counters: Command) -> Iterator[Heartbeat]:
    """Starts the guest's heartbeat. The client host receives it, or else this machine, one-way."""
    assert guest.machine.nic
    client, scale = testbed.client, testbed.route.time_scale
    heartbeat = Heartbeat(SILENCE_TIMEOUT_S * scale)
    sender, port = IPv4Interface(guest.machine.nic.address), random.randrange(20000, 32000)
    with ExitStack() as stack:
        if client:
            arguments: Command = [port, REQUEST_PERIOD_US * scale, str(sender.ip)]
            stack.enter_context(_on_client(client, arguments, heartbeat))
        ends = ((guest.host, guest.nic_socket), (testbed.route.destination, move.nic_socket))
        for host, nic_socket in ends:
            if nic_socket:
                frames = stack.enter_context(connect(host, nic_socket))
                stack.enter_context(_from_frames(frames, port, heartbeat))
        # A broadcast needs no answer to ARP, and a private network has nobody to give one.
        address = client.address if client else str(sender.network.broadcast_address)
        send: Command = [GUEST_PROGRAMS / HEARTBEAT.name, "send", address, port, PERIOD_US * scale]
        guest.shell.run([*send, *counters])
        heartbeat.await_beat(lambda beat: True, START_TIMEOUT_S * scale, "its first heartbeat")
        yield heartbeat


@contextmanager
def listen_over_ssh(vm: OwnVm, programs: PurePosixPath, counters: Command) -> Iterator[Heartbeat]:
    """Receives the heartbeat of the operator's VM, and stamps it with this machine's clock."""
    heartbeat = Heartbeat(SILENCE_TIMEOUT_S)

    def consume(line: str, _: object) -> bool:
        if is_beat := line.startswith("beat "):
            work, cpu_ns, builds = map(int, line.split()[1:])
            heartbeat.add(Beat(time.monotonic(), work, cpu_ns, builds))
        return is_beat

    with vm.kept_running([programs / HEARTBEAT.name, "print", SSH_PERIOD_US, *counters], consume):
        yield heartbeat


@contextmanager
def _on_client(client: Host, arguments: Command, heartbeat: Heartbeat) -> Iterator[None]:
    def consume(line: str) -> bool:
        if not line.startswith("beat "):
            return False
        _, at, work, cpu_ns, builds, *waited = line.split()
        waited_s = float(waited[0]) if waited else None
        heartbeat.add(Beat(float(at), int(work), int(cpu_ns), int(builds), waited_s))
        return True

    command = [client.programs / HEARTBEAT.name, "listen", client.address, *arguments]
    with client.spawn(command, consume) as listener:
        listener.expect("^listening$", START_TIMEOUT_S)
        yield


@contextmanager
def _from_frames(frames: socket.socket, port: int, heartbeat: Heartbeat) -> Iterator[None]:
    def read() -> None:
        with suppress(OSError), frames.makefile("rb") as stream:
            while length := int.from_bytes(stream.read(4)):
                if len(frame := stream.read(length)) == _FRAME.size:
                    protocol, to_port, *counters = _FRAME.unpack(frame)
                    if (protocol, int.from_bytes(to_port)) == (socket.IPPROTO_UDP, port):
                        heartbeat.add(Beat(time.monotonic(), *counters))

    threading.Thread(target=read, daemon=True).start()
    try:
        yield
    finally:
        with suppress(OSError):
            frames.shutdown(socket.SHUT_RDWR)
