"""`secmig check`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from secmig.cli.terminal import say, warn
from secmig.records.errors import InputError, located
from secmig.records.policy import Policy
from secmig.records.rollout import RolloutStage

if TYPE_CHECKING:
    from secmig.records.check import CheckRecord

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
    out: Annotated[
        Path, typer.Option(metavar="DIR", readable=False, help="For the page and its JSON.")
    ] = Path("results"),
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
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
    from secmig.audit.check import fleet, history, targets
    from secmig.records.units import time_s

    with _metrics_file(metrics) as exported:
        named = targets.gather(destinations or [], hosts)
        exported.names = [target.destination for target in named]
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
        exported.record = record
    # The comparison changes a host only to add a new authority, which fails at every stage.
    is_ready &= record.hosts == checked.hosts
    if as_json:
        print(record.model_dump_json(indent=2))
    else:
        _show(record)
    warn(f"--since skipped a record: {problem}" for problem in record.skipped)
    if stage is not RolloutStage.REQUIRED:
        say(f"The stage `{stage}` is {'complete' if is_ready else 'NOT complete'}.")
    say(f"Page: {page}, with its JSON beside it")
    if not is_ready:
        raise typer.Exit(1)


@dataclass
class _Exported:
    names: list[str] = field(default_factory=list)
    record: "CheckRecord | None" = None


@contextmanager
def _metrics_file(path: Path | None) -> Iterator[_Exported]:
    """Writes the metrics however the check ends. Without a stored record, all is unknown."""
    exported, started = _Exported(), datetime.now(UTC).replace(microsecond=0)
    try:
        yield exported
    finally:
        if path:
            from secmig.audit.check import metrics

            if record := exported.record:
                metrics.write(path, record.hosts, record.started)
            else:
                metrics.write(path, [*map(metrics.unchecked, exported.names or [""])], started)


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


def _cell(status: str | None) -> str:
    """Puts a fault in capitals, so that it stands out in a log too."""
    return status if status == "pass" else (status or "-").upper()


def _show(record: "CheckRecord") -> None:
    from secmig.audit.check import summary
    from secmig.records.check import Rule

    rows = [
        ["", "", *(rule.split("-", 1)[0] for rule in Rule)],
        ["Host", "Platform", *(rule.split("-", 1)[1] for rule in Rule)],
    ]
    for host in record.hosts:
        statuses = (_cell(status) for status in summary.statuses(host))
        rows.append([host.host, host.platform or "-", *statuses])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(" ".join(map(str.ljust, row, widths)).rstrip())
    # The terminal wraps the long lines, so that a fix can be copied whole.
    for fault in summary.faults(record.hosts):
        rules = "every rule" if len(fault.rules) == len(Rule) else ", ".join(fault.rules)
        print(f"\n{fault.status.upper()} {rules} on {', '.join(fault.hosts)}")
        print(f"  {fault.detail}")
        if fault.unknown_rules:
            print(f"  This leaves unknown: {', '.join(fault.unknown_rules)}.")
        print(f"  Fix: {fault.fix}")
    if record.since:
        print(f"\nChanges since {record.since:%F %R} UTC: {len(record.changes) or 'none'}")
    for change in record.changes:
        before, after = change.before or "none", change.after or "none"
        print(f"  {change.host}: {change.what}: {before} -> {after}")
    if certificates := summary.certificates(record.hosts):
        first = certificates[0].certificate
        print(f"\nCertificates: {len(certificates)}, the first to expire on {first.not_after:%F}.")
    print(f"\nVerdict: {record.verdict}, under the {record.policy} policy.")
