"""`prepare`: all that can be worked out about a batch before the store is asked."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from monitor.config import Settings
from monitor.events import AbsentField, Batch, Origin, Reject
from monitor.join import groups, records
from monitor.join.labels import Labels, label_entries
from monitor.join.matching import predictions_by, was_counted
from monitor.join.predictions import add_tags, labels_apart, prediction_entries
from monitor.join.records import Entries
from monitor.routing import by_client
from monitor.routing.escalations import Escalation, escalations
from monitor.routing.policy import Policy
from monitor.routing.route import Routes, route
from monitor.scoring.columns import floats
from monitor.scoring.score import score
from monitor.scoring.scores import Scores
from monitor.stats.grid import Bools, Floats, Ints


@dataclass(frozen=True)
class ScoredBatch:
    """A batch in columns. The rows are its predictions, and then those that its labels carry."""

    policy: Policy
    now: float
    scores: Scores
    routes: Routes
    #: The rows that serving code has held back.
    client_held: Bools
    entries: Entries
    origins: list[Origin]
    carried: Bools
    #: Each row's group, or `groups.NO_GROUP`.
    groups: Ints
    #: When each row's message was written, and when the row counts as processed.
    stamps: Floats
    clock: Floats
    labels: Labels
    #: Messages that could not be decoded, and labels that were refused.
    rejects: list[Reject]
    #: As in `Batch`.
    absent: list[AbsentField]
    found: dict[tuple[str, str], int]

    @property
    def settings(self) -> Settings:
        return self.policy.settings

    def ids(self) -> list[str]:
        """The requests and groups whose records the batch needs."""
        ids = self.scores.ids + self.labels.ids
        ids += map(groups.record_id, set(self.groups[self.groups > 0].tolist()))
        return ids if len(unique := set(ids)) == len(ids) else list(unique)

    def escalations(self, reasons: Ints, rows: Ints) -> list[Escalation]:
        events = escalations(self.scores, self.routes, reasons, rows)
        by_client.reword(events, rows, self.scores, self.client_held)
        return events

    def is_repeat(self, row: int, loaded: Mapping[str, bytes]) -> bool:
        """Whether a row's model and version have already been counted for its request."""
        stored = records.split(loaded.get(self.scores.ids[row], b""))
        owner = self.entries.head[row].tobytes()[records.OWNER] if stored else b""
        return was_counted(predictions_by(owner, stored))


def prepare(batch: Batch, policy: Policy, now: float, replayed: bool = False) -> ScoredBatch:
    """Score and route a batch, and make the entries that would be stored for it.

    Every event counts as processed `now`, unless the batch is `replayed`. A replayed batch may
    span an hour, so there each event counts as processed at its own stamp.
    """

    def clock(stamps: list[float]) -> Floats:
        return floats(stamps) if replayed else np.full(len(stamps), now)

    latest = now + policy.settings.limits.future
    labels = label_entries(batch.labels, clock(batch.labels.stamps), latest)
    rows = batch.predictions + labels.carried if labels.carried else batch.predictions
    carried = np.arange(len(rows)) >= len(batch.predictions)
    scores = score(rows, policy.settings, latest)
    routes = route(scores, policy, carried)
    client_held = np.zeros(scores.size, dtype=bool)
    if not replayed:  # A replay is to show what the settings would do.
        routes, client_held = by_client.followed(scores, routes)
    entries = prediction_entries(scores, routes, carried)
    if policy.settings.explain.sample_size:
        add_tags(entries, scores)
    if apart := labels_apart(rows, scores, entries):
        both = batch.labels + apart
        labels = label_entries(both, clock(both.stamps), latest)
    return ScoredBatch(
        policy=policy,
        now=now,
        scores=scores,
        routes=routes,
        client_held=client_held,
        entries=entries,
        origins=rows.origins,
        carried=carried,
        groups=groups.group_numbers(scores),
        stamps=floats(rows.stamps),
        clock=clock(rows.stamps),
        labels=labels,
        rejects=batch.rejects + labels.rejects,
        absent=batch.absent,
        found=batch.found,
    )
