"""The link between two hosts: its speed, and the latency and loss that netem adds."""

import re
from contextlib import suppress
from dataclasses import dataclass

from secmig.hosts.host import Host
from secmig.hosts.route import Route
from secmig.hosts.shell import Command
from secmig.hosts.templates import SCRIPTS, script
from secmig.records.errors import CommandError, SecmigError, UnsupportedError

#: TCP's buffers and default working sets are sized as if an unlimited link had this speed.
UNLIMITED_MBIT_S = 10_000
#: The quickest ping may be this much slower than was asked for, plus a tenth.
SLACK_MS = 5
PING_WAIT_S = 60


@dataclass(frozen=True)
class Distance:
    #: The round trip that is added.
    latency_ms: float = 0
    #: The share of packets that is dropped, in each direction.
    loss_pct: float = 0

    def __bool__(self) -> bool:
        return bool(self.latency_ms or self.loss_pct)


def shape(route: Route, mbit_s: float | None, distance: Distance) -> float | None:
    """Sets the link up for a trial. Returns the round trip that it has at a distance, in ms."""
    for host in (route.source, route.destination):
        host.limit_link(mbit_s)
        _set_distance(host, mbit_s, distance)
    if not distance:
        return None
    reached_ms = round_trip_ms(route.source, route.destination.address, PING_WAIT_S, replies=5)
    most_ms = 1.1 * distance.latency_ms + SLACK_MS * route.time_scale
    if reached_ms is None or not 0.99 * distance.latency_ms <= reached_ms <= most_ms:
        seen = "a ping got no answer" if reached_ms is None else f"it is {reached_ms:g} ms"
        raise SecmigError(f"the round trip should be {distance.latency_ms:g} ms, and {seen}")
    return reached_ms


def round_trip_ms(host: Host, address: str, wait_s: int, replies: int = 1) -> float | None:
    """Returns the quickest of a few pings, or None if too few were answered."""
    with suppress(CommandError):
        said = host.run(["ping", "-nq", "-i", "0.05", "-c", replies, "-w", wait_s, address])
        return float(said.rpartition(" = ")[2].partition("/")[0])
    return None


def _set_distance(host: Host, mbit_s: float | None, distance: Distance) -> None:
    wanted = (distance, mbit_s) if distance else None
    if host.distance == wanted:
        return
    netem = f"delay {distance.latency_ms / 2:f}ms loss {distance.loss_pct:f}%"
    netem += f" rate {(mbit_s or 0) * 1000:.0f}kbit"
    in_flight_bytes = round((mbit_s or UNLIMITED_MBIT_S) * 125 * distance.latency_ms)
    segments = 1 if distance.loss_pct else 65535
    arguments = (netem, segments, min(2 * in_flight_bytes, 1 << 30)) if distance else ()
    saved = host.folder / "buffers"
    run_needing(host, "netem", script(SCRIPTS / "distance.sh", saved, *arguments))
    host.distance = wanted


def run_needing(host: Host, feature: str, command: Command) -> None:
    """Runs a command that needs a feature of the kernel, without which the cell is unsupported."""
    try:
        host.run(command)
    except CommandError as error:
        said = error.output.partition("\n")[0]
        if not re.search(r"(?i)not (found|supported|implemented)|unknown|no such file", said):
            raise
        raise UnsupportedError(
            f"the kernel of {host.name} has no {feature} ({said}), unlike that of a nested host"
        ) from None
