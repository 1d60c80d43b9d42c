"""Lays the time series of every trial out as one DataFrame, with a row for each sample."""

from collections.abc import Iterator

import pandas as pd

from secmig.analysis.load import frames
from secmig.analysis.load.frames import Row
from secmig.analysis.load.sources import Sources
from secmig.records.trial import Sample, Series

_COLUMNS = ("series", *Sample.model_fields, "work_done", "request_latency_ms", "switchover_s")


def as_frame(sources: Sources) -> pd.DataFrame:
    trials = sources.trials
    names = ["run", "trial", "repeat", "outcome", *frames.factors(trials)]
    places: list[int] = []
    samples: list[Row] = []
    for place, row in enumerate(frames.rows(trials, ["run", "trial", "attempt"])):
        if stored := sources.series(row):
            trial_samples = [
                sample | {"switchover_s": stored.switchover_s} for sample in _samples(stored)
            ]
            samples += trial_samples
            places += [place] * len(trial_samples)
    labels = trials.reindex(columns=names).take(places).reset_index(drop=True)
    return labels.join(frames.typed(pd.DataFrame(samples, columns=_COLUMNS, dtype=object)))


def _samples(stored: Series) -> Iterator[Row]:
    counters = {"memory": stored.samples, "rounds": stored.rounds, "disk": stored.disk}
    for name, samples in counters.items():
        for sample in samples:
            yield {"series": name, **sample.model_dump()}
    for time_s, work_done in stored.progress:
        yield {"series": "progress", "time_s": time_s, "work_done": work_done}
    for time_s, latency_ms in stored.latency:
        yield {"series": "latency", "time_s": time_s, "request_latency_ms": latency_ms}
