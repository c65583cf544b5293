"""What a batch adds to the signs of misread input."""

from collections.abc import Iterable
from difflib import get_close_matches

import numpy as np

from monitor.events import TAGS_DROPPED
from monitor.join.batch import Joined
from monitor.misread.in_groups import notice_groups
from monitor.misread.in_ids import notice_ids
from monitor.misread.in_labels import notice_labels
from monitor.misread.in_predictions import notice_predictions
from monitor.misread.notebook import Notebook
from monitor.misread.signs import KEYS_SHOWN, SOURCES, Example, Sign, field_slot, quote
from monitor.prepare import ScoredBatch
from monitor.stats.grid import Bools
from monitor.streams import Stream
from monitor.sums.appends import Appends
from monitor.sums.of_verdicts import SampledVerdicts


def notice(
    batch: ScoredBatch,
    joined: Joined,
    sampled: SampledVerdicts,
    repeats: Bools,
    streams: Iterable[Stream],
) -> tuple[Appends, Appends]:
    """The rows to append, and the latest examples.

    Only the models of the catalog's `streams` have signs, so a flood of refused names adds no keys.
    `repeats` marks the rows whose group had already counted.
    """
    book, scores = Notebook(), batch.scores
    known = joined.counted
    if scores.refused:
        models = {stream.model for stream in streams}
        known = np.array([stream.model in models for stream in scores.streams])[scores.stream]
    if scores.size:
        notice_predictions(book, batch, joined, known)
    notice_labels(book, batch, joined, sampled, known)
    notice_groups(book, batch, joined.counted, repeats)
    notice_ids(book, batch, joined)
    _notice_sources(book, batch, joined.counted)
    return book.sums(batch.settings.retention, batch.now), book.examples


def _notice_sources(book: Notebook, batch: ScoredBatch, counted: Bools) -> None:
    for absent in batch.absent:
        slot = field_slot(absent.field, absent.path)
        book.add(SOURCES, Sign.FIELD_ABSENT, absent.searched, slot)
        likeliest = get_close_matches(absent.path, absent.seen, KEYS_SHOWN, cutoff=0)
        book.keep(SOURCES, slot, Example(request=", ".join(map(quote, likeliest))))
    for (field, path), searched in batch.found.items():
        book.add(SOURCES, Sign.FIELD_FOUND, searched, field_slot(field, path))
    labels = batch.labels
    book.add(SOURCES, Sign.UNSET_LABELS, labels.zeros, slot=0)
    book.add(SOURCES, Sign.UNSET_LABELS, len(labels.ids) - labels.zeros, slot=1)
    rows, _ = batch.scores.fields.given(TAGS_DROPPED)
    book.add(SOURCES, Sign.DROPPED_TAGS, int(counted[rows].sum()))
