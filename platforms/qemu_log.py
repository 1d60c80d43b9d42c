"""Reads what QEMU's monitor answers to `info migrate` and to `query-migrate`."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import ClassVar

from secmig.platforms.logs import SIZE, LoggedMigration, Polls, logged_bytes
from secmig.records.trial import Outcome

#: An answer begins here. `info migrate` says "Status:" from QEMU 10.1.
_STATUS = re.compile(r"(?:Migration status|Status):\s+([a-z-]+)(?: \((.*)\))?\s*$")
#: A brace after a key opens a nested object, and so begins no answer.
_JSON_START = re.compile(r'^[^"]*\{')
#: Each figure's name in QMP, and how `info migrate` labels it before 10.1 and since.
_LABELS = {
    "total-time": r"total time: |Time \(ms\):\s+total=",
    "downtime": r"(?<!expected )downtime: |\bdown=",
    "setup-time": r"setup: |setup=",
    "transferred": r"transferred ram: |Transfers:\s+transferred=",
    "remaining": r"remaining ram: |remain=",
    "total": r"total ram: |iB, total=",
    "duplicate": r"duplicate: |zero=",
    "dirty-sync-count": r"dirty sync count: |dirty_syncs=",
    "postcopy-requests": r"postcopy request count: |postcopy_req=",
    "cpu-throttle-percentage": r"cpu throttle percentage: |CPU Throttle \(%\):\s+",
}
_FIGURES = {name: re.compile(rf"(?:{label})(?:({SIZE})|(\d+))") for name, label in _LABELS.items()}
_ENDS = ("completed", "failed", "cancelled")
#: No answer has this many lines, even as indented JSON.
_MOST_LINES = 200


class MonitorReader:
    marks: ClassVar[tuple[str, ...]] = (
        *("Migration status:", "Time (ms):", "info migrate"),
        *('"total-time"', '"error-desc"'),
    )

    def __init__(self) -> None:
        #: The lines of the answer that is being read.
        self._answer: list[str] = []
        self._polls = Polls()

    def read(self, lines: Iterable[str]) -> Iterator[LoggedMigration]:
        for line in lines:
            text = line.strip()
            if _JSON_START.search(text) or _STATUS.search(text):
                yield from self._close_answer()
                self._answer = [text]
            elif 0 < len(self._answer) < _MOST_LINES:
                self._answer.append(text)

    def finish(self) -> Iterator[LoggedMigration]:
        yield from self._close_answer()
        yield from self._polls.finish()

    def _close_answer(self) -> Iterator[LoggedMigration]:
        text = "\n".join(self._answer)
        if self._answer and (status := _STATUS.search(self._answer[0])):
            yield from self._add(status[1], status[2], _printed_figures(text))
        elif '"status"' in text:
            for answer in _json_answers(text):
                ram = answer.get("ram")
                fields = answer | (ram if isinstance(ram, dict) else {})
                figures = {name: value for name, value in fields.items() if type(value) is int}
                yield from self._add(answer.get("status"), answer.get("error-desc"), figures)

    def _add(
        self, status: object, error: object, figures: dict[str, int]
    ) -> Iterator[LoggedMigration]:
        # A failed migration has no figures. Neither has one in setup, or the destination's view.
        if not figures.get("total-time") and status not in ("failed", "cancelled"):
            return
        postcopy = figures.get("postcopy-requests") or str(status).startswith("postcopy")
        migration = LoggedMigration(
            "qmp",
            mode="postcopy" if postcopy else "precopy",
            memory_bytes=figures.get("total"),
            auto_converge=True if figures.get("cpu-throttle-percentage") else None,
            total_time_s=figures.get("total-time", 0) / 1000 or None,
            bytes_sent=figures.get("transferred"),
            remaining_bytes=figures.get("remaining"),
            zero_pages=figures.get("duplicate"),
            rounds=figures.get("dirty-sync-count"),
            downtime_reported_ms=figures.get("downtime"),
        )
        if status == "completed":
            migration.streamed((figures["total-time"] - figures.get("setup-time", 0)) / 1000, None)
            migration.ended(Outcome.COMPLETED)
        elif status == "failed":
            migration.failed(str(error or "QEMU reported that it failed"))
        elif status in ("cancelling", "cancelled"):
            migration.cancelled()
        else:
            migration.stopped()
        yield from self._polls.add(migration, status not in _ENDS, figures.get("setup-time"))


def _printed_figures(text: str) -> dict[str, int]:
    text = text.replace("kbytes", "KiB")
    return {
        name: logged_bytes(figure[1]) if figure[1] else int(figure[2])
        for name, pattern in _FIGURES.items()
        if (figure := pattern.search(text))
    }


def _json_answers(text: str) -> Iterator[dict[str, object]]:
    """Yields each JSON object in the text, without QMP's envelope. A cut one ends the search."""
    end = 0
    while (start := text.find("{", end)) >= 0:
        try:
            message, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            return
        # Other programs log objects with a status too.
        from_qemu = message.keys() & {"return", "total-time", "error-desc"}
        if from_qemu and isinstance(answer := message.get("return", message), dict):
            yield answer
