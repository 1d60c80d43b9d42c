"""The `secmig` command. Each command imports what it needs itself, so that help is quick."""

import atexit
import gc
import io
import logging
import sys
from typing import Annotated

import typer

from secmig.cli import advise, analyse, audit, check, machine, studies, survey
from secmig.cli.endings import unwind_on_signals
from secmig.cli.terminal import say
from secmig.records.errors import SecmigError

app = typer.Typer(
    help="Measure what encryption costs virtual machines on QEMU/KVM and Xen.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    machine.doctor,
    studies.plan,
    studies.run,
    audit.audit,
    check.check,
    check.rollout,
    survey.survey,
    analyse.export,
    analyse.report,
    analyse.compare,
    analyse.effects,
    advise.advise,
    machine.images,
    machine.clean,
):
    app.command()(command)
app.command("import")(advise.import_logs)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"secmig {version('secmig')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


class _Stderr(logging.Handler):
    """Logs to the current sys.stderr, which a progress bar replaces while it is shown."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        # A command may read a run folder several times, and finds the same damage each time.
        if not (record.name == "secmig.records.files" and message in self._said):
            say(message)
        self._said.add(message)


def main() -> None:
    log = logging.getLogger("secmig")
    log.setLevel(logging.INFO)
    log.handlers = [_Stderr()]
    unwind_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    # Imports make many objects and little garbage, and collecting it took a tenth of a report.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (SecmigError, OSError) as error:
        say(f"secmig: {error}")
        sys.exit(2)
    except MemoryError:
        say("secmig: this input needs more memory than secmig may use here; give less of it")
        sys.exit(2)
