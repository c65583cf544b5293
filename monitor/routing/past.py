"""The decisions of the first pass, read back from its escalations so that a rebuild repeats them.

Whether a request was held back or audited depended on the moment: on the policy, and on the places
that were left. Deciding afresh would count requests as audited that nobody was asked to audit.
"""

from array import array
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config import Settings
from monitor.config.base import HOUR
from monitor.routing import budget
from monitor.routing.budget import QueueHour, Reserve
from monitor.routing.escalations import event_ids
from monitor.routing.policy import ReviewQueue
from monitor.routing.reasons import Reason, reason_bits
from monitor.scoring.scores import Scores
from monitor.stats.grid import Ints


class _Sent(msgspec.Struct):
    """The fields of an escalation that say what was decided."""

    event_id: str
    id: str
    queue: str
    reasons: tuple[str, ...]


_decode = msgspec.json.Decoder(_Sent).decode


class PastDecisions:
    """Give it each message of the escalations topic with `add`, and only then look requests up.

    No escalation sent since `complete_since` is missing from it. It takes 10 bytes for each.
    """

    def __init__(self, complete_since: float) -> None:
        self.complete_since = complete_since
        self._keys, self._reasons = array("Q"), array("H")
        #: The latest hour in which anything was sent, and who had a place then.
        self._hour = 0
        self._places: set[tuple[str, bool, str]] = set()

    def add(self, value: bytes, sent_at: float) -> None:
        """Note one message. One that is not an escalation is passed over."""
        try:
            sent = _decode(value)
            key, reasons = _key(sent.event_id), reason_bits(sent.reasons)
            self._keys.append(key)
        except (msgspec.DecodeError, ValueError, OverflowError):
            return
        self._reasons.append(reasons)
        if (hour := int(sent_at // HOUR)) > self._hour:
            self._hour, self._places = hour, set()
        if hour == self._hour and not reasons & Reason.OVER_BUDGET:
            self._places.add((sent.queue, bool(reasons & Reason.AUDIT), sent.id))

    async def restore_places(self, reserve: Reserve, settings: Settings, now: float) -> None:
        """Take again the places that were given out in this clock hour."""
        if self._hour < now // HOUR:
            return
        given = (
            (QueueHour(ReviewQueue(queue), audit, self._hour), budget.holder(id))
            for queue, audit, id in self._places
        )
        await budget.retake(given, settings, reserve)

    def reasons(self, scores: Scores) -> Ints:
        """The reasons with which each row was escalated, or 0."""
        keys, reasons = self._index
        if not len(keys):
            return np.zeros(scores.size, dtype=np.intp)
        wanted = np.fromiter(map(_key, event_ids(scores)), np.uint64, scores.size)
        at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where(keys[at] == wanted, reasons[at], 0)

    @cached_property
    def _index(self) -> tuple[NDArray[np.uint64], Ints]:
        """Sorted keys with their reasons. Of a request's copies, the last is the one counted."""
        keys, latest = np.unique(np.array(self._keys, np.uint64)[::-1], return_index=True)
        return keys, np.array(self._reasons, np.intp)[::-1][latest]


def _key(event_id: str) -> int:
    return int(event_id[:16], 16)
