"""Captures packets until standard input says `stop` or is closed.

Each line of input is a request. It is echoed at once, and handled when every packet before it
has been counted. Each line of output is a word and a JSON value.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import threading
import time
from collections import deque
from typing import Any

from .flow_table import FlowTable
from .links import LIST_LINKS, Link, LinkRole, parse_links
from .services import in_socket_tables
from .sources import PacketSocket, Refused, Tcpdump

#: A handshake capture gives up once a stream has carried this much without showing a cipher.
HANDSHAKE_BYTES = 64 << 10
#: A request's time and its words. There are no words once the input has ended.
Request = tuple[float, list[str]]


def main(settings: dict[str, Any]) -> None:
    try:
        _capture(settings, _open())
    except Refused as refusal:
        _reply("refused", str(refusal))


def _open() -> PacketSocket | Tcpdump:
    try:
        return PacketSocket()
    except PermissionError:
        if not (tcpdump := shutil.which("tcpdump")):
            raise Refused("tcpdump is not installed") from None
    try:
        return Tcpdump(tcpdump)
    except FileNotFoundError:
        raise Refused("sudo is not installed") from None


def _capture(settings: dict[str, Any], source: PacketSocket | Tcpdump) -> None:
    port = settings["port"]
    in_use = [] if port else in_socket_tables()
    table = FlowTable(settings["own"], settings["peers"], settings["markers"], port, in_use)
    links = _links(settings)
    source.select(links.values())
    if port:
        # The import happens now, and not while a migration is being timed.
        from . import protocols  # noqa: F401
    arrived: deque[Request] = deque()
    requests: deque[Request] = deque()
    threading.Thread(target=_read_requests, args=(arrived,), daemon=True).start()
    _reply("watching", None)
    stopped = False
    while not stopped:
        # A timeout proves only that the queue was empty when the wait began, since this process
        # may have been stopped meanwhile.
        waited_from = time.time()
        packet = source.receive()
        while arrived:
            requests.append(arrived.popleft())
            # Over SSH the echo is a packet newer than its request, so an idle host answers sooner.
            if words := requests[-1][1]:
                _reply(words[0], None)
        now = packet[-1] if packet else waited_from - source.latency_s
        while requests and requests[0][0] < now and not stopped:
            stopped = _handle(*requests.popleft(), table)
        if packet and not stopped:
            size, ethertype, number, outgoing, _ = packet
            if number not in links:
                # The VM's tap appears during the migration. A vanished link counts as a card.
                links = {number: Link(f"#{number}", number, (), LinkRole.CARD), **links}
                links.update(_links(settings))
                source.select(links.values())
            followed = table.add_packet(source.data, size, ethertype, links[number], outgoing, now)
            stopped = bool(port and followed) and any(
                stream["cipher"] or stream["bytes"] > HANDSHAKE_BYTES for stream in table.streams()
            )
    traffic = {
        "dropped_packets": source.close(),
        "streams": table.streams(),
        "largest_packet_bytes": table.largest_packet,
        "other_bytes": table.other_bytes,
        "interfaces": [link.name for link in links.values() if link.role is LinkRole.CARD],
    }
    _reply("traffic", traffic)


def _links(settings: dict[str, Any]) -> dict[int, Link]:
    links = parse_links(subprocess.check_output(LIST_LINKS, stdin=subprocess.DEVNULL, text=True))
    return {
        link.number: link._replace(role=LinkRole.CARD) if link.name in settings["cards"] else link
        for link in links
    }


def _read_requests(requests: deque[Request]) -> None:
    # Python aborts at exit if a thread still holds the lock of a buffered input.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as lines:
        for line in lines:
            requests.append((time.time(), line.decode().split()))
    requests.append((time.time(), []))


def _handle(given_at: float, words: list[str], table: FlowTable) -> bool:
    """Handles one request, and tells whether it ends the capture."""
    if words in ([], ["stop"]):
        return True
    if words[0] == "follow":
        table.locator.follow(*words[1:])
    elif words[0] == "begin":
        table.begin()
    elif words[0] == "forget":
        table.locator.port = None
    elif words[0] == "poll":
        idle_s = given_at - table.moving_at if table.moving_at else None
        _reply("seen", [table.locator.port, idle_s])
        table.locator.port = None
    return False


def _reply(word: str, value: object) -> None:
    print("secmig-" + word, json.dumps(value), flush=True)
