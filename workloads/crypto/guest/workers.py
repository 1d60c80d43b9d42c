"""RSA's `threads`. They are processes, because Python's threads would take turns on one core."""

from __future__ import annotations

import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from .cipher import CHUNK_BYTES, Cipher, CipherPass
from .protocol import Failure, Mismatch

# The direction, the first block, and the block after the last.
_ORDER = struct.Struct("?II")
_DONE, _REJECTED = b"+", b"-"


class _Worker(NamedTuple):
    pid: int
    orders: int
    replies: int


class Team(Cipher):
    """Shares each chunk's blocks among this process and its workers."""

    def __init__(self, cipher: Cipher) -> None:
        super().__init__(cipher.spec)
        self._cipher = cipher
        self._source = memoryview(mmap.mmap(-1, CHUNK_BYTES))
        self._target = memoryview(mmap.mmap(-1, CHUNK_BYTES))
        self._workers: list[_Worker] = []

    @property
    def pids(self) -> list[int]:
        return [worker.pid for worker in self._workers]

    @contextmanager
    def working(self, threads: int) -> Iterator[None]:
        cpus = sorted(os.sched_getaffinity(0))
        try:
            for _ in range(threads - 1):
                self._fork()
            # Linux tends to wake a pipe's reader on the writer's core, and to leave it there.
            for hand, pid in enumerate([os.getpid(), *self.pids]):
                os.sched_setaffinity(pid, [cpus[hand % len(cpus)]])
            yield
        finally:
            os.sched_setaffinity(0, cpus)
            self._close_pipes()
            for pid in self.pids:
                os.waitpid(pid, 0)

    def start(self, encrypt: bool, tag: bytes = b"") -> CipherPass:
        return _Shared(self, encrypt)

    def share(self, encrypt: bool, source: memoryview, target: memoryview) -> None:
        self._source[: len(source)] = source
        count = len(source) // (self.blocks.plain if encrypt else self.blocks.sealed)
        hands = len(self._workers) + 1
        edges = [count * hand // hands for hand in range(hands + 1)]
        for hand, worker in enumerate(self._workers, start=1):
            # A worker that has died is found below, by its missing reply.
            with suppress(BrokenPipeError):
                os.write(worker.orders, _ORDER.pack(encrypt, edges[hand], edges[hand + 1]))
        self._convert(encrypt, 0, edges[1])
        for worker in self._workers:
            reply = os.read(worker.replies, 1)
            if reply == _REJECTED:
                raise Mismatch("RSA rejected a block")
            if reply != _DONE:
                raise Failure(f"RSA worker {worker.pid} died")
        target[:] = self._target[: len(target)]

    def _convert(self, encrypt: bool, first: int, end: int) -> None:
        takes, gives = self.blocks if encrypt else self.blocks[::-1]
        self._cipher.start(encrypt).update(
            self._source[first * takes : end * takes], self._target[first * gives : end * gives]
        )

    def _fork(self) -> None:
        worker_reads, orders = os.pipe()
        replies, worker_writes = os.pipe()
        pid = os.fork()
        self._workers.append(_Worker(pid, orders, replies))
        if pid:
            os.close(worker_reads)
            os.close(worker_writes)
            return
        try:
            # A worker ends when its orders do, so none may hold another's pipe open.
            self._close_pipes()
            while order := os.read(worker_reads, _ORDER.size):
                try:
                    self._convert(*_ORDER.unpack(order))
                    os.write(worker_writes, _DONE)
                except Mismatch:
                    os.write(worker_writes, _REJECTED)
        finally:
            os._exit(0)

    def _close_pipes(self) -> None:
        for worker in self._workers:
            os.close(worker.orders)
            os.close(worker.replies)


class _Shared(CipherPass):
    def __init__(self, team: Team, encrypt: bool) -> None:
        self._team = team
        self._encrypt = encrypt

    def update(self, source: memoryview, target: memoryview) -> None:
        self._team.share(self._encrypt, source, target)
