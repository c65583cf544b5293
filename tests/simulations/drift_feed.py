"""Feeds simulated requests to the product's drift tests, as the journal would."""

from collections.abc import Iterator, Sequence

import numpy as np

from monitor.config import Settings
from monitor.drift import summaries
from monitor.drift.state import DriftState
from monitor.drift.steps import Step, Stepper, make_steps
from monitor.stats.grid import CONFIDENCE, POSITIVE
from monitor.sums.rows import layout
from monitor.sums.tables import GRADED, POSITIVES, ROUTED_SLOTS, Table
from monitor.sums.tally import Tally

START = 1_767_225_600  # 2026-01-01


def steps(
    confidence: np.ndarray,
    correct: np.ndarray | None,
    joined: np.ndarray,
    made: np.ndarray | None = None,
    segment: np.ndarray | None = None,
    version: str | None = None,
    binary: tuple[np.ndarray, np.ndarray] | None = None,
    answered: np.ndarray | None = None,
) -> list[Step]:
    """Labels, or with no `correct` predictions, summed by minute. Times are seconds from START.

    `binary` is a binary model's probabilities of class 1, and its labels. `answered` marks the
    requests that were not held back, for the test of the error rate.
    """
    place = np.zeros(len(joined), dtype=np.intp) if segment is None else segment
    tally = Tally(15, place, ((START + joined) // 60 * 60).astype(np.intp))
    cells = CONFIDENCE.cell(confidence)
    if correct is None:
        tally.add(Table.STATED_N, at=cells)
    else:
        tally.add_cells(GRADED, cells, confidence, correct, np.ones(len(cells), dtype=bool))
        tally.add(Table.LABEL_TIMES, START + (joined if made is None else made))
    if answered is not None:
        outcome = np.where(correct, ROUTED_SLOTS["right"], ROUTED_SLOTS["wrong"])
        tally.add(Table.ROUTED, at=np.where(answered, outcome, ROUTED_SLOTS["held"]))
    if binary is not None:
        scores, labels = binary
        tally.add_cells(POSITIVES, POSITIVE.cell(scores), scores, labels, np.arange(len(scores)))
    buckets = sorted(
        ((*period, rows) for period, rows in tally.pack().by(60) if rows), key=lambda b: b[1]
    )
    keys = [
        (start + 60, version, None if segment is None else f"s{index}")
        for index, start, _ in buckets
    ]
    return make_steps(keys, summaries.project(layout(15), [packed for _, _, packed in buckets]))


def drawn(rng: np.random.Generator, rate: int, gaps: np.ndarray) -> list[Step]:
    """A minute of `rate` labels for each gap. It draws sums, so any rate costs the same."""
    confidence = np.clip(rng.beta(6, 1.2, 20_000), 0.02, 0.995)
    [like] = steps(confidence, confidence > 0, np.zeros(20_000))
    n, stated, _ = summaries.labelled(like.row)
    mean = stated / np.maximum(n, 1)
    counts = rng.multinomial(rate, n / n.sum(), len(gaps))
    hits = rng.binomial(counts, np.maximum(mean - gaps[:, None], 0))
    rows = np.zeros((len(gaps), len(like.row)))
    for row, count, right in zip(rows, counts, hits, strict=True):
        summaries.labelled(row)[:] = count, count * mean, right
    times = like.time + 60 * np.arange(len(gaps))
    keys = [(time, None, None) for time in times.tolist()]
    return make_steps(keys, summaries.only_labels(rows, times - 30))


def alerts(
    feed: Sequence[Step], settings: Settings, state: DriftState | None = None
) -> Iterator[dict]:
    """The alert events, lazily, with `at` added: the event's time in seconds from START."""
    state = state or DriftState("model")
    stepper, start = Stepper(state, settings), 0
    while start < len(feed):
        stop = min(start + 20, len(feed))
        while stop < len(feed) and feed[stop].time == feed[stop - 1].time:
            stop += 1
        stepper.advance(feed[start:stop], feed[stop - 1].time)
        events, state.unsent, start = state.unsent, [], stop
        yield from ({**event.decode(), "at": event.time - START} for event in events)
