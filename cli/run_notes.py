"""What `secmig run` says about a run's state, beside its progress and its report."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from secmig.analysis.load.sources import read
from secmig.analysis.present.labels import count
from secmig.analysis.stats import cells, evidence
from secmig.analysis.stats.evidence import Exposure
from secmig.records.proofs import State
from secmig.records.trial import Trial
from secmig.study import resume, shards
from secmig.study.plan import Plan

_EXAMPLE_VM = "--memory 8GiB --dirty-rate 40MiB/s --link 10Gbit"


def shard_warnings(plan: Plan) -> list[str]:
    if not plan.split:
        return []
    (own, shard_count), found = plan.shard, []
    groups = {shards.group(planned.cell) for planned in plan.cells}
    if not plan.trials:
        found.append(
            f"Shard {own}/{shard_count} gets no trial. Cells that are compared with each other "
            f"stay on one shard, and this study has {count(len(groups), 'such group')}."
        )
    if plan.split.dealt or groups - plan.split.groups.keys():
        found.append(
            "This run keeps the split that it began with, which a new folder would not get: "
            "resume each of its other shards in that shard's own folder."
        )
    return found


def nothing_to_do(plan: Plan, recorded: Sequence[Trial]) -> str:
    size = len(plan.trials)
    done = f"all {size} trials are" if size > 1 else "the one trial is"
    short = resume.shortfalls(plan, recorded)
    again = [short[trial.name] for trial in resume.pending(plan, recorded, retry=True)]
    if not again:
        return f"Nothing to do: {done} recorded, and --retry has none to run again."
    return f"Nothing to do: {done} recorded. {tally(again)}: --retry runs them again."


def next_steps(folder: Path, trials: pd.DataFrame) -> list[str]:
    """Offers `secmig advise` if memory alone moved through a tunnel that was shown to be sound."""
    path = shlex.quote(f"./{folder}" if str(folder).startswith("-") else str(folder))
    usable = cells.values(trials, "bytes_sent") > 0
    usable &= ~(cells.with_disk(trials) | cells.several_guests(trials) | cells.faulted(trials))
    tunnels = cells.Cells(evidence.judged(trials), ["tunnel"])
    sound = [
        str(levels["tunnel"])
        for levels, proved, size in zip(
            tunnels.levels, evidence.proved(tunnels), tunnels.count(usable), strict=True
        )
        if size and proved.memory is Exposure.ENCRYPTED and not proved.named(State.FAILED)
    ]
    if not sound:
        return []
    platform = " --for libvirt" if any(name.startswith("tls:") for name in sound) else ""
    return [
        "Next, with your own VM's figures in place of these:",
        f"  secmig advise {path} {_EXAMPLE_VM}{platform}",
    ]


def a_proof_failed(folder: Path) -> bool:
    """A retry mends a trial that broke, and never a proof that failed."""
    return bool(evidence.holding(evidence.judged(read([folder]).trials), State.FAILED).any())


def tally(shortfalls: Iterable[resume.Shortfall]) -> str:
    counts = Counter(shortfalls)
    return "; ".join(f"{counts[each]} {each}" for each in resume.Shortfall if each in counts)
