"""Migrations that were recorded from a real QEMU, played back on a clock of their own."""

import dataclasses
import json
from collections import deque
from pathlib import Path

from secmig.hypervisors.contract import Move, MoveSettings, MoveStatus
from secmig.migration import outcome
from secmig.migration.check import DataCheck
from secmig.migration.description import Limits
from secmig.migration.drive import drive
from secmig.migration.probes import Readings
from secmig.migration.result import GuestResult, Result
from secmig.study.kinds.migration.cells import method_of
from support.lab import small_plan

RECORDINGS = Path(__file__).parents[1] / "migration" / "recordings"
_PLAN = small_plan()
METHOD = method_of(_PLAN.cells[0].cell, _PLAN.study)


def recording(name):
    """(seconds since the request, status) for each poll."""
    lines = (RECORDINGS / f"{name}.jsonl").read_text().splitlines()
    return [(at, MoveStatus(**fields)) for at, fields in map(json.loads, lines)]


class Replay(Move):
    """An exception among the polls is raised. In a long gap, the status stays as it is."""

    def __init__(self, polls):
        self.now, self.switched_in_round = 0.0, None
        self._polls, self._status = deque(polls), MoveStatus()

    def poll(self, wait_s):
        if self._polls and self._polls[0][0] < self.now + 1:
            self.now, self._status = self._polls.popleft()
        else:
            self.now += wait_s
        if isinstance(self._status, Exception):
            raise self._status
        return self._status

    def switch_to_postcopy(self):
        self.switched_in_round = self._status.round

    def start(self):
        pass

    cancel = usage = arrived = accepted = None


def played(polls, timeout_s=120, patience_s=10, cut=None, **settings):
    move = polls if isinstance(polls, Replay) else Replay(polls)
    limits = Limits(timeout_s, patience_s)
    return drive(move, MoveSettings(**settings), limits, cut, clock=lambda: move.now)


def guest(ending, **changes):
    memory = DataCheck(None) if ending.given_up else DataCheck(True, 1000)
    return dataclasses.replace(GuestResult(ending, Readings(), memory, None, None, None), **changes)


def judged(*guests, **method):
    return outcome.of_migration(Result(dataclasses.replace(METHOD, **method), 1, guests))
