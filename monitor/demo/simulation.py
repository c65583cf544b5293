"""Gives the simulated traffic to the service, and the service's escalations to the reviewers."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from monitor.demo.traffic import Traffic, is_left_for_the_user
from monitor.events import Label, Reject, Role, Rows
from monitor.join.records import Entries
from monitor.review_intake import ReviewIntake
from monitor.routing.escalations import Escalation
from monitor.serve.inputs import InputLog
from monitor.service.messages import Incoming, Message, OutgoingEvent, Partition, Sink

#: Traffic is counted this many simulated seconds at a time, however fast the demo runs.
_BATCH_SECONDS = 10


class Simulation:
    """The simulated clock, and the traffic that comes as it moves."""

    def __init__(self, traffic: Traffic, start: float) -> None:
        self._traffic, self._now = traffic, start

    def now(self) -> float:
        return self._now

    async def advance(self, inputs: InputLog, until: float) -> None:
        """Let time pass, and wait for the service to count the traffic."""
        while self._now < until:
            self._now = min((self._now // _BATCH_SECONDS + 1) * _BATCH_SECONDS, until)
            due = self._traffic.until(self._now)
            for role in get_args(Role):
                await inputs.append(role, [Incoming(m.value) for m in due if m.role == role])
            await inputs.drained()


class LeftForTheUser:
    """Keeps from the inbox what simulated reviewers will take, so that none closes while read."""

    def __init__(self, intake: ReviewIntake) -> None:
        self._intake = intake

    async def take(
        self,
        escalations: Sequence[Escalation],
        predictions: Entries,
        labels: Rows[Label],
        now: float,
    ) -> None:
        rows = np.flatnonzero([is_left_for_the_user(event["id"]) for event in escalations])
        own = [row for row, label in enumerate(labels.events) if is_left_for_the_user(label["id"])]
        left = [escalations[row] for row in rows.tolist()]
        await self._intake.take(left, predictions.take(rows), labels.take(own), now)

    async def restore(self, *_: object) -> None:
        """The demo's store is in memory, and loses no writes."""


class Reviewers:
    """A sink that shows escalations to the simulated reviewers, on their way to another sink."""

    def __init__(self, traffic: Traffic, sink: Sink) -> None:
        self._traffic, self._sink = traffic, sink

    async def escalations(self, events: Sequence[OutgoingEvent]) -> None:
        await self._sink.escalations(events)
        self._traffic.review(events)

    async def alerts(self, events: Sequence[OutgoingEvent]) -> None:
        await self._sink.alerts(events)

    async def dead_letters(
        self, partition: Partition, letters: Sequence[tuple[Message, Reject]]
    ) -> None:
        await self._sink.dead_letters(partition, letters)
