"""The one thing that hosts and guests have in common: they run commands."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePath

from secmig.records.errors import CommandError

Command = Sequence[str | int | PurePath]

DEFAULT_TIMEOUT_S = 120.0
#: Starts an argument that holds a file's content.
PAYLOAD = "payload:"


class Shell(ABC):
    name: str

    @abstractmethod
    def lines(self, command: Command, timeout_s: float = DEFAULT_TIMEOUT_S) -> Iterator[str]:
        """Yield the command's output as it comes, with standard error mixed in.

        Raises CommandError, which carries the output, if the command fails or overruns.
        A command that leaves a daemon behind must detach it from its output.
        """

    def run(self, command: Command, timeout_s: float = DEFAULT_TIMEOUT_S) -> str:
        return "\n".join(self.lines(command, timeout_s))

    @contextmanager
    def afterwards(self, command: Command) -> Iterator[None]:
        """Run a command on leaving."""
        try:
            yield
        except BaseException:
            # The first failure is the one that explains the trial.
            with suppress(CommandError):
                self.run(command)
            raise
        self.run(command)
