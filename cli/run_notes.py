"""The messages of `secmig run` on how to resume, and on what to run next."""

import math
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from secmig.analysis.stats import cells, evidence, questions
from secmig.analysis.stats.evidence import Exposure
from secmig.analysis.stats.questions import GoalStatus
from secmig.records.display.text import count
from secmig.records.proofs import State
from secmig.records.run_folder import RunFolder
from secmig.records.trial import Outcome, Trial
from secmig.records.tunnel import tunnel_name
from secmig.study import resume
from secmig.study.plan import Plan
from secmig.study.study import USUAL_PRECISION_PCT

_EXAMPLE_VM = "--memory 8GiB --dirty-rate 40MiB/s --link 10Gbit"
#: The time that is still needed is a rough estimate, so a new budget multiplies it by this.
_BUDGET_MARGIN = 1.25


def nothing_to_do(plan: Plan, recorded: Sequence[Trial]) -> str:
    size = len(recorded) if plan.study.goal else len(plan.trials)
    done = f"all {size} trials are" if size > 1 else "the one trial is"
    short = resume.shortfalls(plan, recorded)
    again = [short[trial.name] for trial in resume.pending(plan, recorded, retry=True)]
    if not again:
        return f"Nothing to do: {done} recorded, and --retry has none to run again."
    return f"Nothing to do: {done} recorded. {tally(again)}: --retry runs them again."


def command(plan: Plan, typed: Sequence[str], out: Path | None = None) -> str:
    """Returns the command that repeats the run or, with `out`, resumes it."""
    settings, gate, words = plan.study.settings, plan.study.gate, ["secmig", "run", *typed]
    if settings.repeats > 1 or not plan.study.goal:
        words += ["--repeats", str(settings.repeats)]
    if settings.precision_pct:
        words += ["--precision", f"{settings.precision_pct:g}%"]
    if budget_s := settings.budget_s:
        words += ["--budget", f"{budget_s:g}s" if budget_s % 60 else f"{budget_s / 60:g}min"]
    if gate:
        words += ["--by", gate.by, "--baseline", gate.baseline]
        words += ["--fail-over", f"{gate.tolerance_pct:g}%"]
        lists = {"--metric": gate.metrics, "--per": gate.per, "--ignore": gate.ignore}
        words += [
            word for name, names in lists.items() if names for word in (name, ",".join(names))
        ]
    if plan.shard[1] > 1:
        words += ["--shard", "{}/{}".format(*plan.shard)]
    return shlex.join([*words, "--out", _path(out)] if out else words)


def interrupted(plan: Plan, typed: Sequence[str], folder: RunFolder) -> list[str]:
    saved = f"Stopped, with {count(len(folder.trials()), 'trial')} saved in {folder.path}."
    return [f"{saved} To resume:", f"  {command(plan, typed, folder.path)}"]


def next_step(
    plan: Plan, typed: Sequence[str], folder: RunFolder, trials: pd.DataFrame, standing: GoalStatus
) -> list[str]:
    """Suggests the most useful command to run next."""

    def resumed(**settings: Any) -> str:
        study = replace(plan.study, settings=replace(plan.study.settings, **settings))
        return f"  {command(replace(plan, study=study), typed, folder.path)}"

    if standing.open:
        budget_s = folder.spent_s() + _BUDGET_MARGIN * questions.more_time_s(standing.open, trials)
        return ["Next, to decide what is open:", resumed(budget_s=60 * math.ceil(budget_s / 60))]
    if plan.study.gate:
        return []
    if cells.ended(trials, [Outcome.FAILED]).any():
        return [f"Next, read {folder.path / 'logs'}, and then:", f"{resumed()} --retry"]
    if not cells.ended(trials, cells.COMPLETED).any():
        return []
    emulated, sound = cells.flagged(trials, "emulated", True).any(), _sound_tunnels(trials)
    if sound and not emulated:
        native = any(tunnel_name(name).transport == "tls" for name in sound)
        platform = " --for libvirt" if native else ""
        advise = f"secmig advise {shlex.quote(_path(folder.path))} {_EXAMPLE_VM}{platform}"
        return ["Next, with your own VM's figures in place of these:", f"  {advise}"]
    if plan.study.settings.repeats == 1 and not plan.study.goal:
        return [
            "Next, to give each figure an interval:",
            resumed(precision_pct=USUAL_PRECISION_PCT),
        ]
    if sound:
        hosts = "--host source=USER@HOST --host destination=USER@HOST"
        return [
            "Next, to measure your own hosts with no emulation:",
            f"  secmig run throughput {hosts}",
        ]
    return []


def _sound_tunnels(trials: pd.DataFrame) -> list[str]:
    """Lists the tunnels that encrypted a memory-only migration and failed no proof."""
    usable = cells.values(trials, "bytes_sent") > 0
    usable &= ~(cells.with_disk(trials) | cells.several_guests(trials) | cells.faulted(trials))
    tunnels = cells.Cells(evidence.judged(trials), ["tunnel"])
    return [
        str(levels["tunnel"])
        for levels, proved, size in zip(
            tunnels.levels, evidence.proved(tunnels), tunnels.count(usable), strict=True
        )
        if size and proved.memory is Exposure.ENCRYPTED and not proved.named(State.FAILED)
    ]


def _path(folder: Path) -> str:
    return f"./{folder}" if str(folder).startswith("-") else str(folder)


def a_proof_failed(trials: pd.DataFrame) -> bool:
    """Looks at every attempt, since a retry does not undo a failed proof."""
    return bool(evidence.holding(evidence.judged(trials), State.FAILED).any())


def tally(shortfalls: Iterable[resume.Shortfall]) -> str:
    counts = Counter(shortfalls)
    return "; ".join(f"{counts[kind]} {kind}" for kind in resume.Shortfall if kind in counts)
