"""The signs that `drift.group_by` names the wrong tag."""

from difflib import get_close_matches

import numpy as np

from monitor.join.groups import NO_GROUP
from monitor.misread.notebook import Notebook
from monitor.misread.signs import KEYS_SHOWN, Example, Sign, group_slot, quote, stream_of
from monitor.prepare import ScoredBatch
from monitor.scoring.columns import rows_by
from monitor.stats.grid import Bools


def notice_groups(book: Notebook, batch: ScoredBatch, counted: Bools, repeats: Bools) -> None:
    scores = batch.scores
    if not any(grouping := [bool(model.drift.group_by) for model in scores.models]):
        return
    due = np.flatnonzero(counted & np.array(grouping)[scores.stream])
    for model, own in rows_by(batch.entries.head["model"][due]):
        rows, stream = due[own], stream_of(model)
        tag = scores.models[scores.stream[rows[0]]].drift.group_by or ""
        slot, tagged = group_slot(tag), int((batch.groups[rows] != NO_GROUP).sum())
        book.add(stream, Sign.FIELD_FOUND, tagged, slot)
        book.add(stream, Sign.FIELD_ABSENT, len(rows) - tagged, slot)
        book.add(stream, Sign.REPEATS, int(repeats[rows].sum()), slot)
        if not tagged and (names := scores.tags[rows[0]]):
            likeliest = get_close_matches(tag, names, KEYS_SHOWN, cutoff=0)
            book.keep(stream, Sign.FIELD_ABSENT, Example(", ".join(map(quote, likeliest))))
