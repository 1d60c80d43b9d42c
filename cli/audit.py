"""`secmig audit`."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from secmig.cli.terminal import plain_console, say
from secmig.records.errors import InputError, located
from secmig.records.policy import Policy

if TYPE_CHECKING:
    from secmig.records.audit import AuditRecord, TourRecord

SshConfig = Annotated[
    Path | None,
    typer.Option(metavar="FILE", exists=True, dir_okay=False, help="In place of your own."),
]
_MOST_STREAMS = 12


def audit(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="What you run to migrate the VM.")
    ],
    vm: Annotated[str, typer.Option(metavar="DEST", help="A test VM, as ssh names it.")],
    source: Annotated[
        str | None, typer.Option("--from", metavar="DEST", help="The host that it is on.")
    ] = None,
    destination: Annotated[
        str | None, typer.Option("--to", metavar="DEST", help="Where it will move.")
    ] = None,
    tour: Annotated[
        str | None,
        typer.Option(
            metavar="DEST,DEST,...",
            help="Take it from the first host through the others and home. The command holds "
            "{from} and {to}, or {from_name} and {to_name} for the hosts without a user.",
        ),
    ] = None,
    disk: Annotated[
        bool, typer.Option("--disk", help="The verdict covers its storage traffic too.")
    ] = False,
    policy: Annotated[Policy, typer.Option(help="Which ciphers are weak.")] = Policy.DEFAULT,
    interface: Annotated[
        str | None, typer.Option(metavar="NAME", help="Watch this beside every network card.")
    ] = None,
    ssh_config: SshConfig = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the page and its JSON.")] = Path(
        "results"
    ),
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    wait: Annotated[
        str, typer.Option(metavar="TIME", help="For the move to begin, once the command returns.")
    ] = "30s",
    timeout: Annotated[str, typer.Option(metavar="TIME", help="For each whole move.")] = "1h",
) -> None:
    """Prove that your own command moves a VM, encrypted. Only `encrypted` exits 0."""
    from secmig.audit import filing, page
    from secmig.audit.auditor import AuditRequest, logged_in
    from secmig.audit.move import Waits
    from secmig.records.audit import Secrecy, TourRecord
    from secmig.records.units import time_s
    from secmig.study.host_tables import ssh_target

    vm, *hosts = names = [ssh_target(name) for name in (vm, *_hosts(source, destination, tour))]
    if len(set(names)) < len(names):
        raise InputError("the VM and each of the hosts must be different machines")
    _require_runnable(command, bool(tour))
    with located("--wait"):
        wait_s = time_s(wait)
    with located("--timeout"):
        waits = Waits(wait_s, time_s(timeout))
    # A folder that cannot be written must show before the VM moves.
    filing.require_writable(out)

    def file(record: "AuditRecord") -> None:
        try:
            stored = page.write(record, out)
        except OSError:
            # The VM has moved, so the terminal gets the only copy of the record.
            print(record.model_dump_json(indent=2))
            raise
        say(f"Page: {stored}, with its JSON beside it")

    say(f"Planting markers in {vm}, and watching the network of {', '.join(hosts)}.")
    request = AuditRequest(vm, hosts, command, disk, interface, ssh_config, waits, policy)
    result: AuditRecord | TourRecord
    with logged_in(request) as auditor:
        if tour:
            result = auditor.tour(file)
        else:
            file(result := auditor.audit(*hosts))
    if as_json:
        print(result.model_dump_json(indent=2))
    elif isinstance(result, TourRecord):
        _show_tour(result)
    else:
        _show(result)
    if result.verdict is not Secrecy.ENCRYPTED:
        raise typer.Exit(1)


def _hosts(source: str | None, destination: str | None, tour: str | None) -> list[str]:
    if source and destination and not tour:
        return [source, destination]
    hosts = (tour or "").replace(",", " ").split()
    if source or destination or len(hosts) < 2:
        raise InputError("give either --from and --to, or --tour with at least two hosts")
    return hosts


def _require_runnable(command: list[str], on_tour: bool) -> None:
    if not shutil.which(command[0]):
        if " " in command[0]:
            raise InputError("give the command as separate words after --, and not as one text")
        raise InputError(f"there is no program {command[0]} on this machine")
    if on_tour and not any("{to}" in word or "{to_name}" in word for word in command):
        raise InputError("on a tour, the command must name its destination as {to} or {to_name}")


def _print_table(headings: Sequence[str], rows: list[list[str]]) -> None:
    from rich.table import Table

    table = Table(*headings, box=None, pad_edge=False, padding=(0, 1, 0, 0))
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*row)
    plain_console().print(table)


def _show(record: "AuditRecord") -> None:
    from secmig.audit import page

    if record.streams:
        rows = [page.stream_cells(stream) for stream in record.streams[:_MOST_STREAMS]]
        # The key exchange would not fit in 80 columns, and is on the page.
        headings, *rows = ([*row[:5], row[6]] for row in (page.STREAM_HEADINGS, *rows))
        _print_table(headings, rows)
    if (more := len(record.streams) - _MOST_STREAMS) > 0:
        print(f"The JSON lists {more} smaller streams too.")
    print("", *(f"{name}: {fact}" for name, fact in page.facts(record).items()), sep="\n")
    print(f"\nVerdict: {record.verdict}. {page.HEADLINES[record.verdict]}: {record.reason}.")
    if record.fix:
        print(f"What to do: {record.fix}")


def _show_tour(tour: "TourRecord") -> None:
    rows = [[each.source.host, each.destination.host, each.verdict] for each in tour.moves]
    _print_table(("From", "To", "Verdict"), rows)
    for move in tour.moves:
        if move.fix:
            print(f"\nTo {move.destination.host}: {move.reason}.\nWhat to do: {move.fix}")
    if any(move.storage_in_clear for move in tour.moves):
        print("\nStorage traffic is in the clear: markers crossed as the VM wrote them.")
    if tour.stopped:
        print(f"\nThe tour stopped: {tour.stopped}.")
    where = f"on {tour.vm_on}" if tour.vm_on else "on neither host of its last move"
    print(f"\nVerdict: {tour.verdict}. The VM was last seen {where}.")
