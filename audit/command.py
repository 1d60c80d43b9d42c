"""Runs the operator's migration command, and redacts its arguments for the audit record."""

import re
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath

from secmig.records.errors import InputError

END_TIMEOUT_S = 10
WITHHELD = "…"
#: Words of the platforms' commands that are no secret.
_PLAIN_WORDS = """
    ssh sudo env sh bash virsh migrate xl qm ha-manager crm-command openstack nova server
    live-migration virtctl kubectl secure insecure zstd zlib xbzrle -- && || | ;
"""
_OPTION = re.compile(r"--[a-z][a-z_-]*|-[A-Za-z]")
_BEFORE_A_SECRET = re.compile(r"-p|-.*(pass|secret|token|key|credential).*")
_LIBVIRT_URI = r"(?:qemu|xen|tcp)(?:\+\w+)?://({hosts})?(?::\d+)?(?:/system|/session|/)?"


class RunningCommand:
    """Runs the migration command locally. It inherits stdin, so it can ask for a password."""

    def __init__(self, words: Sequence[str]) -> None:
        self.started_at = time.monotonic()
        self.returned_at: float | None = None
        try:
            self.process = subprocess.Popen(
                words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
            )
        except OSError as error:
            raise InputError(f"cannot start {words[0]}: {error.strerror}") from None
        for work in (self._show_output, self._await_return):
            threading.Thread(target=work, daemon=True).start()

    def _await_return(self) -> None:
        self.process.wait()
        self.returned_at = time.monotonic()

    def _show_output(self) -> None:
        """Copies the output to the terminal, and to no log, since it may hold a token."""
        assert self.process.stdout
        with self.process.stdout as output:
            for line in filter(None, map(str.rstrip, output)):
                print(line, file=sys.stderr, flush=True)


@contextmanager
def running(words: Sequence[str]) -> Iterator[RunningCommand]:
    command = RunningCommand(words)
    try:
        yield command
    finally:
        command.process.terminate()
        try:
            command.process.wait(END_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            command.process.kill()


def redacted(words: Sequence[str], names: Collection[str]) -> list[str]:
    """Redacts a command line, keeping the program, option names, `names` and known safe words.

    Any argument could be a secret, so all the others are withheld.
    """
    program = PurePath(words[0]).name
    return [program, *_redacted(words, {*names, *_PLAIN_WORDS.split()})[1:]]


def _redacted(words: Sequence[str], plain: set[str]) -> list[str]:
    uri = re.compile(_LIBVIRT_URI.format(hosts="|".join(map(re.escape, plain))))
    shown = []
    for before, word in zip(["", *words], words, strict=False):
        option, equals, value = word.partition("=")
        if _OPTION.fullmatch(before) and _BEFORE_A_SECRET.fullmatch(before):
            shown.append(WITHHELD)
        elif word in plain or _OPTION.fullmatch(word) or uri.fullmatch(word):
            shown.append(word)
        elif equals and _OPTION.fullmatch(option):
            shown.append("=".join(_redacted([option, value], plain)))
        else:
            shown.append(_redacted_script(word, plain))
    return shown


def _redacted_script(word: str, plain: set[str]) -> str:
    """Redacts a word that may hold a whole command, as for ssh or `sh -c`."""
    try:
        inner = shlex.split(word)
    except ValueError:
        return WITHHELD
    return " ".join(_redacted(inner, plain)) if len(inner) > 1 and inner[0] in plain else WITHHELD
