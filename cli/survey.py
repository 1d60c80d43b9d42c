"""`secmig survey`."""

import csv
import dataclasses
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from secmig.cli.terminal import say
from secmig.records.errors import InputError
from secmig.records.units import show_duration, time_s

if TYPE_CHECKING:
    from secmig.records.vm_list import VmReading

#: QEMU's limit.
LONGEST_WINDOW_S = 60


def survey(
    uris: Annotated[
        list[str],
        typer.Argument(metavar="URI...", help="libvirt hosts, such as qemu+ssh://node1/system."),
    ],
    names: Annotated[
        list[str] | None,
        typer.Option("--vm", metavar="NAME", help="Only this VM. It can be given again."),
    ] = None,
    windows: Annotated[
        str, typer.Option(metavar="TIME,TIME", help="The spans to measure dirtying over.")
    ] = "1s,2s,4s,8s,16s",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="[default: standard output]")
    ] = None,
) -> None:
    """List the running VMs of libvirt hosts, with how much each dirties. Changes no VM."""
    from secmig.records.files import store

    windows_s = read_windows(windows)
    if out and (out.is_dir() or not os.access(out.parent, os.W_OK)):
        raise InputError(f"--out {out} is not a file in a folder that you can write to")
    rows = _with_progress(uris, names or [], windows_s)
    measured = len({(row.host, row.vm) for row in rows if not row.reason})
    if not out:
        print(as_csv(rows), end="")
    elif measured or not out.exists():
        store(out, as_csv(rows))
    else:
        say(f"{out} is left as it was.")

    for row in (row for row in rows if row.reason):
        say(f"Not measured: {' on '.join(filter(None, [row.vm, row.host]))}: {row.reason}")
    if hosts := sorted({str(row.host) for row in rows if not row.reason and not row.used_bytes}):
        say(
            f"used_bytes is empty for VMs on {', '.join(hosts)}. Counting it needs root and "
            "python3 on the host, through a qemu+ssh:// URI or a local one."
        )
    say(f"VMs measured: {measured}." if rows else "No VM is running on these hosts.")
    if out and measured:
        say(f"Next: secmig advise RUN --vms {out} --link 10Gbit")
    if rows and not measured:
        raise typer.Exit(1)


def read_windows(written: str) -> list[int]:
    seconds = [time_s(window) for window in written.split(",")]
    if not all(window % 1 == 0 and 1 <= window <= LONGEST_WINDOW_S for window in seconds):
        raise InputError(
            f"--windows {written!r}: libvirt measures whole seconds, from 1s to {LONGEST_WINDOW_S}s"
        )
    return sorted(set(map(int, seconds)))


def as_csv(rows: Sequence["VmReading"]) -> str:
    from secmig.analysis.load.formulas import guard
    from secmig.records.vm_list import VmReading

    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(field.name for field in dataclasses.fields(VmReading))
    for row in map(dataclasses.astuple, rows):
        writer.writerow(guard(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue()


def _with_progress(
    uris: Sequence[str], names: Sequence[str], windows_s: Sequence[int]
) -> list["VmReading"]:
    from rich.progress import Progress

    from secmig.hypervisors.libvirt import survey as reading
    from secmig.records.display.terminal import plain_console

    spent_s = {window_s: window_s * reading.repeats(window_s) for window_s in windows_s}
    each_vm_s = sum(spent_s.values())
    with Progress(console=plain_console(stderr=True), transient=True) as bar:
        task = bar.add_task("Connecting", total=None)

        def start(vms: int) -> None:
            if vms:
                say(f"VMs to measure: {vms}, all at once, in about {show_duration(each_vm_s)}.")
            bar.update(task, description="Measuring", total=vms * each_vm_s)

        return reading.survey(
            uris, names, windows_s, start, lambda window_s: bar.advance(task, spent_s[window_s])
        )
