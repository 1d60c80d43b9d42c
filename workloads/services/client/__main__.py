"""send|list SERVER ADDRESS PASSWORD_FILE TIMEOUT_S [ROWS REQUESTS_PER_S]

`send` prints a line for each request: its number, when it was due, when it ended, and how.
Even numbers read a row, and odd numbers write. `list` prints the writes that the server holds.
"""

from __future__ import annotations

import itertools
import os
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from .servers import SERVERS, Login, PostgresConnection, RedisConnection, value

CONNECTIONS = 4
#: A restored guest is slow until it has served a few requests.
WARM_UP_REQUESTS = 40


def say(line: str) -> None:
    os.write(1, f"{line}\n".encode())


def serve(
    connect: Callable[[], RedisConnection | PostgresConnection],
    server: RedisConnection | PostgresConnection | None,
    schedule: Iterator[tuple[int, float]],
    rows: int,
    timeout_s: float,
) -> None:
    """A request that finds each connection busy waits, and its time runs from when it was due."""
    for number, due_at in schedule:
        time.sleep(max(due_at - time.monotonic(), 0))
        ending = "failed"
        if time.monotonic() < due_at + timeout_s:
            try:
                server = server or connect()
                if server.write(number) if number % 2 else server.read(random.randrange(rows)):
                    ending = "answered"
            except Exception as error:
                say(f"request {number} broke: {error!r}")
                ending, server = "dropped" if server else "failed", None
        say(f"ended {number} {due_at:.6f} {time.monotonic():.6f} {ending}")


def send(
    connect: Callable[[], RedisConnection | PostgresConnection],
    timeout_s: float,
    rows: int,
    rate: float,
) -> None:
    servers = [connect() for _ in range(CONNECTIONS)]
    for number, server in enumerate(servers * WARM_UP_REQUESTS, start=1):
        server.read(random.randrange(rows))
        server.write(-number)
    # Unlike a generator, these two may be shared between threads.
    schedule = enumerate(itertools.count(time.monotonic(), 1 / rate))
    for server in servers:
        threading.Thread(target=serve, args=(connect, server, schedule, rows, timeout_s)).start()
    say("sending")


def main(action: str, name: str, address: str, password: str, timeout: str, *load: str) -> None:
    login = Login(address, Path(password).read_text(), float(timeout))
    if action == "send":
        send(lambda: SERVERS[name](login), login.timeout_s, int(load[0]), float(load[1]))
    else:
        held = SERVERS[name](login).writes()
        print("held", *(number for number, text in held.items() if text == value(number)))


main(*sys.argv[1:])
