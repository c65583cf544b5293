"""What a batch adds to the deployment's own counts of events."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from monitor.config import Settings
from monitor.config.base import MINUTE
from monitor.join.matching import Waiting
from monitor.sums.appends import Appends, timed_buckets
from monitor.sums.buckets import kept_for
from monitor.sums.catalog import DEPLOYMENT, LOSSES
from monitor.sums.rows import SLOT_BITS, pack_sums
from monitor.sums.tables import EVENT_SLOTS, Table
from monitor.sums.tally import Packed

#: When something arrived, the table and slot that count it, and by how much.
_Count = tuple[float, Table, int, int]


def event_sums(
    counts: Mapping[str, int], waiting: Waiting, settings: Settings, now: float
) -> Appends:
    if not any(counts.values()):
        return {}
    events = [(now, Table.EVENTS, EVENT_SLOTS[name], n) for name, n in counts.items()]
    events += [(time, Table.WAITING_LABELS, 0, n) for time, n in waiting.labels.items()]
    kept = [kept_for(settings.retention)]
    appends = timed_buckets(_by_minute(events), [DEPLOYMENT], kept, now)
    if lost := [(time, Table.LOST_LABELS, 0, n) for time, n in waiting.lost.items()]:
        appends |= timed_buckets(_by_minute(lost), [LOSSES], kept, now)
    return appends


def _by_minute(counts: Iterable[_Count]) -> Packed:
    minutes: defaultdict[int, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    for time, table, slot, count in counts:
        minutes[int(time) // MINUTE * MINUTE][table.number << SLOT_BITS | slot] += count
    rows, periods = bytearray(), []
    for minute in sorted(minutes):
        rows += pack_sums(minutes[minute])
        periods.append(((0, minute), len(rows)))
    return Packed(bytes(rows), periods)
