"""Guests that stay up between in-guest trials, paused, so that each boots only once."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from secmig.hosts.host import Host
from secmig.hypervisors.booting import booted
from secmig.hypervisors.contract import Guest, Hypervisor, Machine
from secmig.records.errors import UnsupportedError

log = logging.getLogger(__name__)


class StandingGuests:
    def __init__(self) -> None:
        self._guests: dict[tuple[Hypervisor, Host, Machine], tuple[Guest, ExitStack]] = {}

    @contextmanager
    def borrowed(self, hypervisor: Hypervisor, host: Host, machine: Machine) -> Iterator[Guest]:
        """Lends a running guest, and pauses it afterwards. A guest that failed is not reused."""
        key = (hypervisor, host, machine)
        with ExitStack() as stack:
            if key in self._guests:
                guest, kept = self._guests.pop(key)
                stack.enter_context(kept)
                guest.resume()
            else:
                self._make_room(host, machine)
                log.info("Booting a guest on %s", host.name)
                guest = stack.enter_context(booted(hypervisor, host, machine))
            refusal = None
            try:
                yield guest
            except UnsupportedError as error:
                refusal = error
            guest.pause()
            self._guests[key] = (guest, stack.pop_all())
            if refusal:
                raise refusal

    def close(self) -> None:
        while self._guests:
            self._guests.popitem()[1][1].close()

    def _make_room(self, host: Host, machine: Machine) -> None:
        """Shuts down the least recently used guests until the new one fits the host's limits."""
        while here := [key for key in self._guests if key[1] is host]:
            held_bytes = sum(kept.memory_bytes for _, _, kept in here)
            fits = held_bytes + machine.memory_bytes <= host.standing_bytes
            if fits and len(here) < host.standing_guests:
                return
            self._guests.pop(here[0])[1].close()
