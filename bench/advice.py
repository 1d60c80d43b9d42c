"""Scores the advice against migrations that it was not fitted on. No part starts a VM.

`held-out.tar.xz` holds what `python -m bench.held_out FOLDER` measured, without its logs.
`python -m bench.advice FOLDER` scores a folder of your own.
"""

import json
import math
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import pandas as pd

from bench import targets
from bench.targets import Row, Status, at_least, at_most, exact, judged
from bench.trials import temporary_folder
from secmig.advice import vm_list
from secmig.advice.dirtying import DirtyReading, measured
from secmig.advice.drain import QueuedVm, Scheduler
from secmig.advice.migrations import migrations
from secmig.advice.plan import make_plan
from secmig.advice.prediction import Forecast, Prediction, Predictor
from secmig.advice.question import Question
from secmig.advice.vm import Vm
from secmig.analysis.load.sources import read
from secmig.platforms.table import PLATFORMS
from secmig.records.units import GIB, MIB

HELD_OUT = Path(__file__).with_name("held-out.tar.xz")
REFERENCE = Path(__file__).parents[1] / "tests" / "reference"
HELD_OUT_LINK_MBIT_S = 600


def held_out(folder: Path | None = None) -> list[Row]:
    """Only the calibration run is fitted on. A guest with no predicted time counts as wrong."""
    if folder is None:
        shutil.unpack_archive(HELD_OUT, folder := temporary_folder())
    errors_pct, widths, inside, right = [], [], 0, 0
    textbook_pct, textbook_right = [], 0
    records = sorted(folder.glob("guest-*.json"))
    for path in records:
        moved, (vm,) = json.loads(path.read_text()), _listed(path)
        predictor = _predictor(folder / "calibration", vm, HELD_OUT_LINK_MBIT_S)
        prediction, loop_s = predictor.predict(vm), textbook_s(vm, predictor)
        textbook_right += moved["outcome"] == ("completed" if loop_s else "not-converged")
        span, took_s = prediction.total_time_s, moved["metrics"]["total_time_s"]
        right += moved["outcome"] == ("completed" if prediction.converges else "not-converged")
        print(path.stem, moved["levels"], moved["outcome"], took_s, span, file=sys.stderr)
        if moved["outcome"] == "completed":
            errors_pct.append(_error_pct(span, took_s))
            textbook_pct.append(_error_pct(Forecast(loop_s), took_s))
            inside += _holds(span, took_s)
            widths.append(_width_pct(span))
    drains = [_drain(folder, path) for path in sorted(folder.glob("drain-*.json"))]
    timed, unbounded = len(errors_pct), widths.count(math.inf)
    return [
        exact(
            "Held-out guests, surveyed and then moved",
            "≥ 14",
            f"{len(records)}; {timed} finished, and {right} verdicts were right",
            len(records) >= 14,
        ),
        judged(
            "Their median error in total time",
            targets.median(errors_pct),
            at_most(10),
            ".1f",
            "%",
            note=f"at worst {max(errors_pct):.0f}%. The textbook loop's is "
            f"{median(textbook_pct):.1f}%, and {textbook_right} of its verdicts were right",
        ),
        judged(
            "Those inside their stated range",
            targets.share(inside, timed),
            at_least(0.9),
            ".0%",
            note=f"the median range spans {median(widths):.0f}%, and {unbounded} have no end",
        ),
        *(drains or [Row("Error of a drain", "≤ 15 %", "not measured", Status.UNDECIDED)]),
    ]


def _drain(folder: Path, path: Path) -> Row:
    """Predicts the order and the number at once that were used."""
    moved, vms = json.loads(path.read_text()), {vm.name: vm for vm in _listed(path)}
    ordered, count = [vms[move["vm"]] for move in moved["moves"]], moved["concurrent"]
    predictor = _predictor(folder / "calibration", ordered[0], HELD_OUT_LINK_MBIT_S)
    queue = [QueuedVm(vm, predictor, predictor.predict(vm)) for vm in ordered]
    span = Scheduler(predictor).at_once(queue, count).total_time_s
    took_s = max(move["end_s"] for move in moved["moves"])
    whole = all(move["completed"] for move in moved["moves"])
    return exact(
        f"Error of a drain of {len(vms)} unlike guests, {count} at once, one run",
        "≤ 15 %",
        f"{_error_pct(span, took_s):.1f} %; {span.value or math.inf:.1f} s against {took_s:.1f} s",
        whole and _error_pct(span, took_s) <= 15,
    )


def public_records() -> list[Row]:
    durations, postgres, large = nova_durations(), postgres_runs(), large_guest_runs()
    right = sum(prediction.converges == converged for prediction, converged, _, _ in postgres)
    plain, throttled = (
        median(
            _error_pct(each.total_time_s, s)
            for each, ended, own, s in postgres
            if ended and own == auto
        )
        for auto in (False, True)
    )
    large_right = sum(is_right for is_right, _, _ in large)
    ended = [(span, took_s) for _, span, took_s in large if took_s]
    in_range = sum(_holds(span, took_s) for span, took_s in ended)
    return [
        exact(
            "Median error of Nova's 6 durations, each predicted from the others",
            "≤ 10 %",
            f"{median(durations):.1f} %; at worst {max(durations):.1f}%",
            median(durations) <= 10,
        ),
        exact(
            "Right verdicts on PostgreSQL's 30 runs, each predicted from others",
            "30",
            f"{right}; a median error of {plain:.1f}% in the 10 that converged unaided",
            right == len(postgres),
        ),
        exact(
            "Median error of its 10 runs with auto-converge, from those without",
            "≤ 20 %",
            f"{throttled:.1f} %",
            throttled <= 20,
        ),
        exact(
            "Right verdicts on the 192 GiB guest's 9 pre-copy runs",
            "9",
            f"{large_right}; {in_range} of the {len(ended)} that ended are in range, with a median "
            f"error of {median(_error_pct(*each) for each in ended):.0f}%",
            large_right == len(large),
        ),
    ]


def nova_durations() -> list[float]:
    """Returns each row's error. The logs hold no dirtying, and their guests did little."""
    table = pd.read_csv(REFERENCE / "nova-10gbe-durations.csv")
    moves = pd.DataFrame({"memory_bytes": table.memory_gib * GIB, "total_time_s": table.median_s})
    moves["tunnel"] = table.tunnelled.map({"yes": "libvirt:default", "no": "none"})
    errors_pct = []
    for index, size, took_s, tunnel in moves.itertuples():
        others = moves.drop(index).query("tunnel == @tunnel", local_dict={"tunnel": tunnel})
        vm = Vm(None, None, size, size).dirtying_steadily(0, size)
        span = _predictor(_saved(others), vm, 10_000).predict(vm).total_time_s
        errors_pct.append(_error_pct(span, took_s))
    return errors_pct


def postgres_runs() -> list[tuple[Prediction, bool, bool, float]]:
    """Returns each run's prediction, whether it converged and was throttled, and its time.

    Rounds of a throttled guest do not show what it would dirty, so they are never used.
    """
    table = pd.read_csv(REFERENCE / "postgres-kvm-rounds.csv")
    key = ["load", "auto_converge", "run"]
    # QEMU starts a round while a limit's worth of the last is unsent, and `left_bytes` includes
    # that. So it is what was dirtied in the time that the whole of the last round would take.
    table["begun_bytes"] = table.groupby(key).left_bytes.shift().fillna(table.sent_bytes)
    runs = []
    for (load, throttled, _), own in table.groupby(key):
        others = table[(table.load == load) & ~table.auto_converge].drop(own.index, errors="ignore")
        first = others[others["round"] == 1]
        data, rate = first.sent_bytes.median(), (first.sent_bytes / first.round_s).median()
        readings = map(DirtyReading, (others.begun_bytes / rate).round(1), others.left_bytes)
        vm = Vm(None, None, data, data, dirtying=measured(list(readings), data))
        moves = pd.DataFrame({"bytes_sent": first.sent_bytes, "total_time_s": first.round_s})
        logged = moves.assign(record_source="log", auto_converge=throttled)
        predictor = _predictor(_saved(logged), vm)
        converged = bool(throttled) or load == "4-threads"
        runs.append((predictor.predict(vm), converged, bool(throttled), own.total_time_s.iloc[0]))
    return runs


def large_guest_runs() -> list[tuple[bool, Forecast, float | None]]:
    """Returns whether each run's verdict is right, its range, and its time if it ended.

    The rate is the peak of the same path. The scan comes from the idle runs, other than this one.
    """
    table = pd.read_csv(REFERENCE / "tls-channels-192gib.csv").query("mode == 'precopy'")
    table["rate"] = table.groupby(["tunnel", "channels"]).peak_mbit_s.transform("first") * 1e6 / 8
    table["rate"] = (table.peak_mbit_s * 1e6 / 8).fillna(table.rate)
    idle_bytes, runs = 3.8 * GIB, []
    for run in table.itertuples():
        idle = table[table.workload == "idle"].drop(run.Index, errors="ignore")
        scans = (192 * GIB - idle_bytes) / (idle.total_time_s - idle_bytes / idle.rate)
        ceiling = pd.DataFrame(
            {"zero_scan_bytes_per_s": scans, "bandwidth_mbit_s": run.rate * 8e-6}
        )
        set_bytes, dirtied = (0, 0) if run.workload == "idle" else (24 * GIB, 1500 * MIB)
        vm = Vm(None, None, 192 * GIB, idle_bytes + set_bytes).dirtying_steadily(dirtied, set_bytes)
        # For libvirt, `advise` turns on auto-converge where a VM needs it.
        source = _saved(ceiling.assign(kind="throughput", tunnel=run.tunnel))
        predictor = _predictor(source, vm, on="libvirt" if run.auto_converge else "")
        span = predictor.predict(vm).total_time_s
        if run.outcome == "completed":
            runs.append((span.value is not None, span, run.total_time_s))
        elif run.auto_converge:
            runs.append(((span.value or math.inf) > run.total_time_s, span, None))
        else:
            runs.append((span.value is None, span, None))
    return runs


def textbook_s(vm: Vm, predictor: Predictor) -> float | None:
    """The loop of the literature, with one dirty rate and a working set, on the same fit."""
    rate, left, total_s = predictor.throughput.rate.likely, vm.data_bytes, 0.0
    for _ in range(1000):
        total_s += (round_s := left / rate)
        if round_s <= predictor.settings.downtime_limit_ms / 1000:
            return predictor.fixed_s.likely + vm.local_disk_bytes / rate + total_s
        left = min(vm.dirty_rate_bytes_per_s * round_s, vm.working_set_bytes)
    return None


def _predictor(source: Path, vm: Vm, link_mbit_s: float = math.inf, on: str = "") -> Predictor:
    """Returns what `advise` predicts with: its choice, or else the only configuration."""
    sources, listed = read([source]), vm_list.VmList([replace(vm, name="measured")])
    plan = make_plan(
        sources, migrations(sources), listed, Question(link_mbit_s, None, PLATFORMS.get(on))
    )
    return (plan.chosen or plan.candidates[0]).predictor


def _listed(record: Path) -> Sequence[Vm]:
    return vm_list.read(record.with_suffix(".csv"), {}, None).vms


def _saved(trials: pd.DataFrame) -> Path:
    trials.to_csv(path := temporary_folder() / "trials.csv", index=False)
    return path


def _error_pct(span: Forecast, took_s: float) -> float:
    return 100 * abs((span.value or math.inf) / took_s - 1)


def _holds(span: Forecast, took_s: float) -> bool:
    return (span.low or math.inf) <= took_s <= (span.high or math.inf)


def _width_pct(span: Forecast) -> float:
    return (
        100 * (span.high - (span.low or 0)) / span.value if span.high and span.value else math.inf
    )


if __name__ == "__main__":
    print(*(row.markdown() for row in held_out(Path(sys.argv[1]))), sep="\n")
