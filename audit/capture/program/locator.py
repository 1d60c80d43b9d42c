"""Finds whether the VM is on this host, from where the packets of its SSH session first appear."""

from __future__ import annotations

import struct
from collections import deque

from .links import Link, LinkRole
from .packets import TCP, Datagram, packed


class Locator:
    def __init__(self) -> None:
        #: The guest interface (such as a tap) that carried the session since the last reset.
        self.port: str | None = None
        self._vm = self._client = self._ports = b""
        self._recent: deque[bytes] = deque(maxlen=256)

    def follow(self, client: str, client_port: str, vm: str, vm_port: str) -> None:
        """Sets the SSH session to track, from the four fields of the VM's `SSH_CONNECTION`."""
        self._client, self._vm = packed(client), packed(vm)
        self._ports = struct.pack("!HH", int(vm_port), int(client_port))

    def add_packet(self, data: bytearray, packet: Datagram, link: Link, from_guest: bool) -> None:
        """Records the interface where a VM's packet first appears; a router VM may repeat it."""
        if packet.destination != self._client or packet.protocol != TCP:
            return
        # A pod may put its own address in place of the VM's.
        if packet.source != self._vm and link.role is not LinkRole.POD:
            return
        ports_and_numbers = bytes(data[packet.start : packet.start + 12])
        if ports_and_numbers.startswith(self._ports) and ports_and_numbers not in self._recent:
            self._recent.append(ports_and_numbers)
            if from_guest:
                self.port = link.name
