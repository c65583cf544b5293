"""What the processor gives to the review inbox."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from monitor.events import Label, Rows
from monitor.join.predictions import as_counted
from monitor.join.records import Entries
from monitor.prepare import ScoredBatch
from monitor.routing.escalations import Escalation
from monitor.stats.grid import Ints


class ReviewIntake(Protocol):
    """The inbox, as the processor sees it."""

    async def take(
        self,
        escalations: Sequence[Escalation],
        predictions: Entries,
        labels: Rows[Label],
        now: float,
    ) -> None:
        """Keep a batch's escalations, each with its prediction's entry, and note its labels.

        It is called before each try at a commit, and may raise `Unavailable`.
        """

    async def restore(
        self,
        escalations: Sequence[Escalation],
        predictions: Entries,
        stamps: Sequence[float],
        labels: Rows[Label],
        now: float,
    ) -> None:
        """Put back any of those that have been lost. `stamps` are those of the predictions."""


async def restore_reviews(
    reviews: ReviewIntake, batch: ScoredBatch, reasons: Ints, labels: Rows[Label]
) -> None:
    """Give the inbox a batch again. `reasons` are those with which each row was sent, or 0."""
    sent = (reasons > 0) & ~batch.carried
    sent[list(batch.scores.refused)] = False
    rows = np.flatnonzero(sent)
    # The inbox only grades these entries, so they need no stream.
    entries = as_counted(batch.entries, np.zeros_like(reasons), reasons, batch.carried).take(rows)
    stamps = batch.stamps[rows].tolist()
    await reviews.restore(batch.escalations(reasons, rows), entries, stamps, labels, batch.now)
