"""`secmig audit`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from secmig.cli.analyse import AsJson
from secmig.cli.check import PolicyOption, ResultsFolder
from secmig.cli.terminal import say, show
from secmig.records.errors import InputError, located
from secmig.records.policy import Policy

SshConfig = Annotated[
    Path | None,
    typer.Option(metavar="FILE", exists=True, dir_okay=False, help="In place of your own."),
]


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
    policy: PolicyOption = Policy.DEFAULT,
    interface: Annotated[
        str | None, typer.Option(metavar="NAME", help="Watch this beside every network card.")
    ] = None,
    ssh_config: SshConfig = None,
    out: ResultsFolder = Path("results"),
    as_json: AsJson = False,
    wait: Annotated[
        str, typer.Option(metavar="TIME", help="For the move to begin, once the command returns.")
    ] = "30s",
    timeout: Annotated[str, typer.Option(metavar="TIME", help="For each whole move.")] = "1h",
) -> None:
    """Prove that your own command moves a VM, encrypted. Only `encrypted` exits 0."""
    from secmig.audit import filing, page
    from secmig.audit.auditor import AuditRequest, logged_in
    from secmig.audit.move import Waits
    from secmig.records.audit import AuditRecord, Secrecy, TourRecord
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

    def store(record: AuditRecord) -> None:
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
            result = auditor.tour(store)
        else:
            store(result := auditor.audit(*hosts))
    if as_json:
        print(result.model_dump_json(indent=2))
    elif isinstance(result, TourRecord):
        show(page.tour_for_terminal(result))
    else:
        show(page.for_terminal(result))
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
