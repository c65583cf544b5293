"""What a batch adds to the samples of requests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config import Settings
from monitor.join.records import Entries, reasons_of
from monitor.prepare import ScoredBatch
from monitor.routing.reasons import RISKY
from monitor.scoring.columns import number_values, rows_by, run_starts
from monitor.stats.grid import Bools, Ints
from monitor.sums.appends import Appends
from monitor.sums.buckets import Bucket
from monitor.sums.of_verdicts import SampledVerdicts
from monitor.sums.samples import (
    NO_CUTOFF,
    REQUEST,
    Population,
    id_hashes,
    kept_by_span,
    lowest,
    pack_part,
    sample_bucket,
)

#: A longer answer is free text rather than a class, and isn't stored.
LONGEST_CLASS = 60


@dataclass(frozen=True)
class _Candidates:
    """Requests in columns, of which those in `rows` may enter a sample."""

    population: Population
    rows: Ints
    #: The models of some streams, and each request's index among those streams.
    models: Sequence[str]
    stream: Ints
    ids: Sequence[str]
    entries: Entries
    #: The one field of `REQUEST` that only this population has, and its column.
    field: str
    column: NDArray[Any]
    answers: NDArray[np.object_] | None = None


def prediction_samples(
    batch: ScoredBatch, entries: Entries, counted: Bools, cutoffs: Mapping[Bucket, int]
) -> Appends:
    scores, rows = batch.scores, np.flatnonzero(counted)
    if not len(rows) or not batch.settings.explain.sample_size:
        return {}
    models = [stream.model for stream in scores.streams]
    own = "disagreement", scores.signals["disagreement"], scores.answers
    candidates = _Candidates("predictions", rows, models, scores.stream, scores.ids, entries, *own)
    return _appends(candidates, batch.settings, batch.now, cutoffs)


def labelled_samples(
    sampled: SampledVerdicts, settings: Settings, now: float, cutoffs: Mapping[Bucket, int]
) -> Appends:
    """A verdict that replaces another needs no taking back: a request's last row stands."""
    verdicts = sampled.verdicts
    rows = np.flatnonzero(sampled.graded & (verdicts.sign > 0))
    if not len(rows) or not settings.explain.sample_size:
        return {}
    models = [stream.model for stream in sampled.streams]
    columns = sampled.stream, verdicts.ids.tolist(), verdicts.predictions
    own = "correct", verdicts.verdict["correct"]
    return _appends(_Candidates("labelled", rows, models, *columns, *own), settings, now, cutoffs)


def _appends(
    candidates: _Candidates, settings: Settings, now: float, cutoffs: Mapping[Bucket, int]
) -> Appends:
    """Only the requests below a bucket's last known cutoff are written, which is few of many."""
    size, hashes = settings.explain.sample_size, id_hashes(candidates.ids)
    times = candidates.entries.head["time"].astype(np.intp)
    models, model_index = number_values(candidates.models)
    entrants: list[_Entrants] = []
    for index, own in rows_by(np.array(model_index)[candidates.stream[candidates.rows]]):
        model, of_model = models[index], candidates.rows[own]
        for span, kept in kept_by_span(settings.for_model(model).retention).items():
            for start, rows in _by_period(times, of_model, span):
                if (lifetime := start + span + kept - now) > 0:
                    bucket = sample_bucket(model, candidates.population, span, start)
                    rows, cutoff = _lowest(hashes, rows, size, cutoffs.get(bucket, NO_CUTOFF))
                    if len(rows):
                        entrants.append(_Entrants(bucket, lifetime, cutoff, rows))
    return _parts(candidates, entrants, size) if entrants else {}


class _Entrants(NamedTuple):
    """The rows of the candidates that go into one bucket."""

    bucket: Bucket
    lifetime: float
    cutoff: int
    rows: Ints


def _by_period(times: Ints, rows: Ints, span: int) -> list[tuple[int, Ints]]:
    return [(period * span, rows[own]) for period, own in rows_by(times[rows] // span)]


def _lowest(hashes: Ints, rows: Ints, size: int, cutoff: int) -> tuple[Ints, int]:
    """A request has two rows if its label is corrected in the same batch, and takes one place."""
    if len(rows := rows[hashes[rows] < cutoff]) > size:
        ordered = np.sort(hashes[rows])
        _, cutoff = lowest(ordered[run_starts(ordered)], size, cutoff)
        rows = rows[hashes[rows] < cutoff]
    return rows, cutoff


def _parts(candidates: _Candidates, entrants: list[_Entrants], size: int) -> Appends:
    """Until they fill, a model's samples for each length of period get the very same part."""
    entering = np.zeros(len(candidates.ids), bool)
    entering[np.concatenate([each.rows for each in entrants])] = True
    requests, place = _requests(candidates, entering.nonzero()[0]), entering.cumsum() - 1
    parts: dict[tuple[int, bytes], bytes] = {}
    appends: Appends = {}
    for bucket, lifetime, cutoff, rows in entrants:
        if (key := (cutoff, rows.tobytes())) not in parts:
            own = requests.take(place[rows])
            ids = list(map(candidates.ids.__getitem__, rows.tolist()))
            tags = candidates.entries.tags[rows].tolist()
            answers = (
                {} if candidates.answers is None else _class_names(own, candidates.answers[rows])
            )
            parts[key] = pack_part(size, cutoff, own, ids, tags, answers)
        appends[bucket] = parts[key], lifetime
    return appends


def _requests(candidates: _Candidates, rows: Ints) -> NDArray[np.void]:
    head, requests = candidates.entries.head.take(rows), np.empty(len(rows), REQUEST)
    for field in ("stream", "time", "confidence"):
        requests[field] = head[field]
    index = np.where(head["classes"], head["top"] + 1, 0)
    requests["answer"] = np.where(head["answer"], head["answer"], index)
    requests["positive"] = np.where(head["classes"] == 2, head["top"].astype(np.int8), -1)
    requests["held"] = reasons_of(head) & RISKY > 0
    requests["disagreement"], requests["correct"] = np.nan, -1
    requests[candidates.field] = candidates.column[rows]
    return requests


def _class_names(requests: NDArray[np.void], answers: NDArray[np.object_]) -> dict[int, str]:
    """What the numbers in `answer` stand for, where the answer could be the name of a class."""
    given = dict(zip(requests["answer"].tolist(), answers.tolist(), strict=True))
    given.pop(0, None)
    names = [a.strip() if isinstance(a, str) else str(a).lower() for a in given.values()]
    return {
        number: name
        for number, name in zip(given, names, strict=True)
        if 0 < len(name) <= LONGEST_CLASS and name.isprintable()
    }
