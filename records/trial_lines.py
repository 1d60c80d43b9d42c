"""Reads and appends `trials.jsonl`, which has a line for each attempt, in order of ending."""

import codecs
import os
import re
from pathlib import Path

from pydantic import ValidationError

from secmig.records.errors import InputError
from secmig.records.files import naming, warn
from secmig.records.trial import Trial

_LINE_END = re.compile(rb"\r\n?|\n")


def read(path: Path) -> list[Trial]:
    """Returns each attempt once. Skips an unfinished last line, which is being written or torn."""
    *lines, last = _LINE_END.split(path.read_bytes() if path.exists() else b"")
    attempts: dict[tuple[str, int], Trial] = {}
    for number, line in enumerate([*lines, last] if _is_whole(last) else lines, start=1):
        if not _bare(line):
            continue
        try:
            trial = Trial.model_validate_json(_bare(line))
        except ValidationError as error:
            first = error.errors()[0]
            problem = ": ".join([*map(str, first["loc"][:2]), first["msg"]])
            raise InputError(
                f"{path}, line {number}, is damaged: {problem}. Mend that line, or delete it and "
                "resume to run its trial again"
            ) from error
        if attempts.get(key := (trial.trial, trial.attempt), trial) != trial:
            warn(f"{path}, line {number}, replaces an earlier record of trial {trial.trial}")
        attempts[key] = trial
    return list(attempts.values())


def finish_last_line(path: Path) -> None:
    """Prepares the file for appending: ends a whole last record, and drops a torn one."""
    content = path.read_bytes()
    last = _LINE_END.split(content)[-1]
    if _is_whole(last):
        _append(path, b"\n")
    elif last:
        os.truncate(path, len(content) - len(last))


def append(path: Path, trial: Trial) -> None:
    _append(path, f"{trial.model_dump_json()}\n".encode())


def _append(path: Path, content: bytes) -> None:
    with naming(path), path.open("ab") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _is_whole(line: bytes) -> bool:
    try:
        Trial.model_validate_json(_bare(line))
    except ValidationError:
        return False
    return True


def _bare(line: bytes) -> bytes:
    """Strips the byte order mark and the white space that an editor may add."""
    return line.removeprefix(codecs.BOM_UTF8).strip()
