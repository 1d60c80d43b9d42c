"""`secmig doctor`, `secmig images` and `secmig clean`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from secmig.cli.audit import SshConfig
from secmig.cli.studies import Changes, Hosts, load_plan
from secmig.cli.terminal import say

OptionalStudy = Annotated[
    str, typer.Argument(metavar="[STUDY]", help="A study file, or the name of a shipped study.")
]


def doctor(
    study: OptionalStudy = "smoke",
    hosts: Hosts = None,
    changes: Changes = None,
    capture: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DEST", help="Check only that `audit` can capture here. Repeat for each host."
        ),
    ] = None,
    ssh_config: SshConfig = None,
) -> None:
    """Say what works here and on the study's hosts, what does not, and the fix."""
    from secmig.study.doctor import Diagnosis, Impact, examine, examine_capture
    from secmig.study.host_tables import ssh_target

    if capture:
        checks: Iterator[Diagnosis] = (
            examine_capture(ssh_target(host), ssh_config) for host in capture
        )
    else:
        checks = examine(load_plan(study, hosts=hosts, changes=changes))
    levels = []
    for check in checks:
        levels.append(check.level)
        print(f"{check.level.value:<8}{check.subject}: {check.finding}", flush=True)
        if check.level is not Impact.OK and check.fix:
            print(f"{'':<8}Fix: {check.fix}")
    if Impact.BLOCKS in levels:
        raise typer.Exit(2)


def images(study: OptionalStudy = "smoke", hosts: Hosts = None, changes: Changes = None) -> None:
    """Build the images that a study needs, rebuild damaged ones, and print their folders."""
    from secmig.study.preflight import images_of

    for image in images_of(load_plan(study, hosts=hosts, changes=changes)):
        print(image.repair())


def clean() -> None:
    """Remove what runs that died have left on this machine. Results and images stay."""
    from secmig.hosts.images.cache import sweep_unfinished
    from secmig.hosts.scratch import sweep_abandoned

    removed = [*sweep_abandoned(), *sweep_unfinished()]
    for folder in removed:
        say(f"Removed {folder}")
    if not removed:
        say("Nothing was left behind.")
