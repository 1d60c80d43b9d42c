"""`secmig advise` and `secmig import`. Each imports its work when it runs, so help stays quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from secmig.cli.analyse import AsJson, SourcePaths, TimeUnit
from secmig.cli.check import PolicyOption
from secmig.cli.terminal import say, show, warn
from secmig.records.errors import InputError
from secmig.records.files import store
from secmig.records.policy import Policy


def advise(
    sources: SourcePaths,
    link: Annotated[
        str,
        typer.Option(metavar="RATE", help="The migration network, such as 10Gbit or unlimited."),
    ],
    vms: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Your VMs, from `secmig survey` or an inventory."),
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="One VM's memory that holds data, such as 12GiB."),
    ] = None,
    dirty_rate: Annotated[
        str | None,
        typer.Option(metavar="RATE", help="How fast a VM dirties: 40MiB/s, or 9000pages/s."),
    ] = None,
    working_set: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="The part that it keeps rewriting. Default: all."),
    ] = None,
    downtime: Annotated[
        str | None, typer.Option(metavar="TIME", help="The whole pause that a VM can bear.")
    ] = None,
    window: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Exit 1 unless each host surely drains in this time."),
    ] = None,
    platform: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="PLATFORM", help="Print settings for libvirt, nova or proxmox."
        ),
    ] = None,
    policy: PolicyOption = Policy.DEFAULT,
    out: Annotated[
        Path | None, typer.Option(metavar="PAGE.html", help="Also write the plan as a page.")
    ] = None,
    as_json: AsJson = False,
    time_unit: TimeUnit = None,
) -> None:
    """Predict how your VMs would migrate and your hosts would drain, and say what to set."""
    from secmig.advice import migrations, question, vm_list
    from secmig.advice.drain import Verdict
    from secmig.advice.plan import make_plan
    from secmig.advice.present import document, tables
    from secmig.analysis.load.sources import read
    from secmig.records.display.pages import page_path

    asked = question.read_question(link, downtime, platform, policy, window)
    typed = question.read_dirtying(dirty_rate, working_set)
    if vms and memory is not None:
        raise InputError("--vms takes the place of --memory")
    out = out and page_path(out, "drain.html")
    loaded = read(sources, time_unit)
    table = migrations.migrations(loaded)
    history = migrations.history(table)
    if vms:
        listed = vm_list.read(vms, history, typed)
    elif memory is not None and typed:
        listed = vm_list.VmList([question.read_vm(memory, typed)])
    elif history and memory is None:
        listed = vm_list.of_history(history, typed, migrations.any_unnamed(table))
    else:
        raise InputError("give --memory and --dirty-rate, or --vms with a list of your VMs")
    plan = make_plan(loaded, table, listed, asked)
    if out:
        from secmig.advice.present.page import as_page

        inputs = {
            "Measurements": ", ".join(map(str, sources)),
            "VM list": vms,
            "Memory": memory,
            "Dirty rate": dirty_rate,
            "Working set": working_set,
            "Link": link,
            "Longest pause": downtime,
            "Window": window,
            "Platform": platform,
            "Cipher policy": policy,
        }
        store(out, as_page(plan, [(name, str(value)) for name, value in inputs.items() if value]))
        say(f"Page: {out}")
    if as_json:
        print(document.as_json(plan))
    else:
        show(tables.for_terminal(plan))
    if window and plan.verdict() is not Verdict.GO:
        raise typer.Exit(1)


def import_logs(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="Output of `virsh domjobinfo`, `info migrate` or `query-migrate`, or logs of "
            "Proxmox tasks, nova-compute or KubeVirt's virt-launcher.",
        ),
    ],
    tunnel: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The tunnel that they used, such as tls:aes256-gcm."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Default: standard output.")
    ] = None,
) -> None:
    """Turn the logs of your own migrations into rows that `advise` can learn from."""
    from secmig.advice import importing

    name = importing.tunnel_option(tunnel)
    if out and out.exists() and any(path.exists() and out.samefile(path) for path in files):
        raise InputError(f"--out {out} is one of the logs: name another file")
    with importing.Import(files, name) as imported:
        if out:
            store(out, imported.csv_lines())
        else:
            sys.stdout.buffer.writelines(imported.csv_lines())
            sys.stdout.flush()
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in imported.outcomes.most_common())
    say(f"{files[0] if len(files) == 1 else f'{len(files):,} files'}: {counts}.")
    warn(imported.warnings())
