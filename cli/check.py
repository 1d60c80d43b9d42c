"""`secmig check` and `secmig rollout`."""

from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from secmig.cli.analyse import AsJson
from secmig.cli.terminal import say, show, warn
from secmig.records.errors import InputError, located
from secmig.records.policy import Policy
from secmig.records.rollout import RolloutStage

ResultsFolder = Annotated[
    Path, typer.Option(metavar="DIR", readable=False, help="For the page and its JSON.")
]
PolicyOption = Annotated[Policy, typer.Option(help="Which ciphers are allowed.")]


class RolloutPlatform(StrEnum):
    LIBVIRT = "libvirt"
    NOVA = "nova"


def check(
    destinations: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DEST...]",
            help="Hosts as ssh names them. DEST=ADDRESS adds the address that senders dial.",
        ),
    ] = None,
    # The check itself refuses a missing file, so that its metrics show the failure.
    hosts: Annotated[
        Path | None, typer.Option(metavar="FILE", readable=False, help="One DEST on each line.")
    ] = None,
    policy: PolicyOption = Policy.DEFAULT,
    since: Annotated[
        Path | None,
        typer.Option(metavar="PATH", readable=False, help="An earlier check, or their folder."),
    ] = None,
    ssh_config: Annotated[
        Path | None, typer.Option(metavar="FILE", readable=False, help="In place of your own.")
    ] = None,
    out: ResultsFolder = Path("results"),
    as_json: AsJson = False,
    metrics: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="For Prometheus's textfile collector."),
    ] = None,
    stage: Annotated[
        RolloutStage,
        typer.Option(help="In a rollout, exit 0 despite the faults that later stages mend."),
    ] = RolloutStage.REQUIRED,
    timeout: Annotated[
        str, typer.Option(metavar="TIME", help="How long a host may take to answer.")
    ] = "20s",
) -> None:
    """Check that every host requires sound encryption. `fail` and `unknown` exit 1."""
    from secmig.audit import filing, pack
    from secmig.audit.check import fleet, history, summary, targets
    from secmig.records.units import time_s

    started, names, stored = datetime.now(UTC).replace(microsecond=0), [""], None
    try:
        named = targets.gather(destinations or [], hosts)
        names = [target.destination for target in named]
        with located("--timeout"):
            if not 0 < (timeout_s := time_s(timeout)) <= 86400:
                raise InputError("give a time of more than 0 s and at most a day")
        if ssh_config and not ssh_config.exists():
            raise InputError(f"--ssh-config {ssh_config} does not exist")
        filing.require_writable(out)
        earlier = history.earlier_files(since) if since else []
        request = fleet.CheckRequest(named, policy, ssh_config, timeout_s)
        checked, is_ready = fleet.check(request, stage)
        record = history.compared(checked, earlier)
        page = pack.file_check(record, out)
        stored = record
    finally:
        # The metrics are written however the check ends. Without a stored record, all is unknown.
        if metrics:
            from secmig.audit.check.metrics import unchecked, write

            results = stored.hosts if stored else [*map(unchecked, names)]
            write(metrics, results, stored.started if stored else started)
    # The comparison changes a host only to add a new authority, which fails at every stage.
    is_ready &= record.hosts == checked.hosts
    if as_json:
        print(record.model_dump_json(indent=2))
    else:
        show(summary.for_terminal(record))
    warn(f"--since skipped a record: {problem}" for problem in record.skipped)
    if stage is not RolloutStage.REQUIRED:
        say(f"The stage `{stage}` is {'complete' if is_ready else 'NOT complete'}.")
    say(f"Page: {page}, with its JSON beside it")
    if not is_ready:
        raise typer.Exit(1)


def rollout(
    platform: Annotated[
        RolloutPlatform, typer.Option("--for", case_sensitive=False, help="What runs the VMs.")
    ] = RolloutPlatform.LIBVIRT,
    policy: PolicyOption = Policy.DEFAULT,
) -> None:
    """Print the steps that turn on TLS across a fleet, undo it and renew it."""
    from secmig.platforms.steps import printed

    nova = platform is RolloutPlatform.NOVA
    wanted = {"native": True, "daemons": nova, "nova": nova, "policy": policy}
    print(printed("libvirt/rollout.txt", **wanted).text.rstrip())
