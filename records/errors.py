"""Defines the errors that secmig explains to its user."""

from collections.abc import Iterator
from contextlib import contextmanager


class SecmigError(Exception):
    """Something failed. The message says what, where, and what to do about it."""


class InputError(SecmigError):
    """A study file, source or argument cannot be used."""


class MachineError(SecmigError):
    """This machine, or a host of the study, cannot run the study at all."""


class UnsupportedError(SecmigError):
    """One cell cannot run here. The message becomes the reason in its record."""


class CommandError(SecmigError):
    """A command failed or overran its deadline."""

    def __init__(self, where: str, command: str, problem: str, output: str = "") -> None:
        last_words = " | ".join(output.strip().splitlines()[-6:])
        message = f"on {where}, `{command}` {problem}"
        super().__init__(f"{message}: {last_words}" if last_words else message)
        self.output = output


@contextmanager
def located(place: str) -> Iterator[None]:
    """Starts the message of an InputError with the file, key or option that it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
