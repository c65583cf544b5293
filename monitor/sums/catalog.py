"""The catalog lists every stream that has sums, with when it was seen and its names."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.config import Settings
from monitor.config.settings import LimitSettings
from monitor.join.batch import Joined
from monitor.join.records import name_hash
from monitor.prepare import ScoredBatch
from monitor.scoring.answers import slots
from monitor.scoring.scores import MAX_TRACKED_MEMBERS
from monitor.stats.grid import Floats
from monitor.streams import Stream
from monitor.sums.appends import StreamRef

#: The stream numbers under which the deployment's own counts are kept. Lost labels have one of
#: their own, because release 0.1.0 can't read a bucket that holds their table.
DEPLOYMENT, LOSSES = 0, 1

#: A stream's `last` is written at most this often, since every worker then reloads the catalog.
_REFRESH_SECONDS = 60.0


@dataclass(frozen=True)
class StreamInfo:
    """What the catalog knows of a stream."""

    #: The time of its earliest prediction.
    first: float
    #: When a prediction last arrived, to within a minute.
    last: float
    #: The names of its classes and members, by slot.
    classes: tuple[str, ...] = ()
    members: tuple[str, ...] = ()

    def live(self, now: float, limits: LimitSettings) -> bool:
        """An idle stream retires. It keeps its sums, but has no series and fills no cap."""
        return now - self.last < limits.retire_after

    def widened(self, other: "StreamInfo") -> "StreamInfo":
        """These names, with the times that cover both."""
        return replace(self, first=min(self.first, other.first), last=max(self.last, other.last))


Catalog = Mapping[Stream, StreamInfo]

_UNSEEN = StreamInfo(first=math.inf, last=-math.inf)


class StreamModels:
    """Finds the model of a stored prediction, of which its entry has only hashes."""

    def __init__(self, streams: Sequence[Stream], catalog: Catalog, settings: Settings) -> None:
        self._streams, self._catalog, self._settings = streams, catalog, settings

    def find(self, stream_number: int, model_hash: int) -> StreamRef:
        """Release 0.1.0 stored some predictions without listing their streams, so go by model."""
        return StreamRef(
            stream_number, self._in_batch.get(model_hash) or self._all.get(model_hash, "")
        )

    @cached_property
    def _in_batch(self) -> dict[int, str]:
        return {name_hash(stream.model): stream.model for stream in self._streams}

    @cached_property
    def _all(self) -> dict[int, str]:
        names = {*self._settings.models, *(stream.model for stream in self._catalog)}
        return {name_hash(name): name for name in names}


def first_seen(streams: Sequence[Stream], catalog: Catalog) -> Floats:
    """The time of each stream's earliest prediction, or infinity for a new stream."""
    return np.array([catalog.get(stream, _UNSEEN).first for stream in streams])


def catalog_updates(
    batch: ScoredBatch,
    streams: Sequence[Stream],
    joined: Joined,
    catalog: Catalog,
) -> dict[Stream, StreamInfo]:
    """The entries that a batch adds or changes."""
    scores, now = batch.scores, batch.now
    if not scores.size:
        return {}
    # A carried prediction extends its stream's history, unless the model has a default label.
    # Then the figures must not start before the defaults were counted.
    has_default = np.array([model.labels.default is not None for model in scores.models], bool)
    time = np.where(batch.carried & has_default[scores.stream], now, scores.time)
    # One whose mark puts it in another stream is in the catalog already.
    numbers = np.array([stream.number for stream in streams], np.intp)[scores.stream]
    rows = joined.counted | (joined.stood_in & (joined.graded.head["stream"] == numbers))
    first = np.full(len(streams), np.inf)
    np.minimum.at(first, scores.stream[rows], time[rows])

    refresh = min(_REFRESH_SECONDS, batch.settings.limits.retire_after / 10)
    updates: dict[Stream, StreamInfo] = {}
    for index, (stream, earliest) in enumerate(zip(streams, first.tolist(), strict=True)):
        known = updates.get(stream) or catalog.get(stream, _UNSEEN)
        if earliest < math.inf and (known.first > earliest or now - known.last >= refresh):
            members = _by_slot(scores.member_names.get(index))[:MAX_TRACKED_MEMBERS]
            updates[stream] = StreamInfo(
                first=min(known.first, earliest),
                last=max(known.last, now),
                classes=_by_slot(scores.class_names.get(index)) or known.classes,
                members=members or known.members,
            )
    return updates


def _by_slot(names: tuple[str, ...] | None) -> tuple[str, ...]:
    ranked = sorted(zip(slots(names), names, strict=True)) if names else []
    return tuple(name for _, name in ranked)
