"""The caps on live models, versions, segments and streams, which bound memory and series."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from monitor.config import Settings
from monitor.events import Refusal
from monitor.scoring.scores import Scores
from monitor.stats.grid import Bools, Ints
from monitor.streams import OVERFLOW, Stream
from monitor.sums.catalog import Catalog


@dataclass(frozen=True)
class Admission:
    """What the caps make of a batch."""

    #: For each of the batch's streams, the one that it is counted in, and that one's number.
    streams: list[Stream]
    numbers: Ints
    #: The rows that may be counted, and why some others that were valid may not.
    rows: Bools
    refused: dict[int, Refusal]
    #: If the batch adds streams: how many other workers may add meanwhile without passing a cap.
    room: int | None


def admit(scores: Scores, catalog: Catalog, settings: Settings, now: float) -> Admission:
    """Count versions and segments past their cap in an overflow stream, and refuse such models."""
    streams, rows, limits = list(scores.streams), scores.valid(), settings.limits
    refused: dict[int, Refusal] = {}
    if all(stream in catalog and catalog[stream].live(now, limits) for stream in streams):
        return Admission(streams, _numbers(streams), rows, refused, None)
    live = _LiveStreams(catalog, settings, now)
    for index in np.flatnonzero(np.bincount(scores.stream[rows])).tolist():
        if stream := live.admit(streams[index]):
            streams[index] = stream
            continue
        own = np.flatnonzero(rows & (scores.stream == index))
        full = Refusal(
            "limit",
            f"{limits.models} models are live already (limits.models): name this one "
            "under `models` in the settings, or make room with `monitor evict`",
        )
        refused.update(dict.fromkeys(own.tolist(), full))
        rows[own] = False
    return Admission(streams, _numbers(streams), rows, refused, live.room())


def _numbers(streams: list[Stream]) -> Ints:
    return np.array([stream.number for stream in streams], dtype=np.intp)


class _LiveStreams:
    """The streams that count against the caps, to which one batch adds its own."""

    def __init__(self, catalog: Catalog, settings: Settings, now: float) -> None:
        self._settings = settings
        self._limits = limits = settings.limits
        self._streams: set[Stream] = set()
        self._versions: defaultdict[str, set[str | None]] = defaultdict(set)
        self._segments: defaultdict[str, set[str | None]] = defaultdict(set)
        self._grown_models: set[str] = set()
        for stream, info in catalog.items():
            if info.live(now, limits):
                self._add(stream)

    def admit(self, stream: Stream) -> Stream | None:
        """The stream itself, an overflow stream of its model, or None if there is no room."""
        if stream in self._streams:
            return stream
        model, version, segment = stream
        limits = self._limits
        no_room = model not in self._versions and len(self._versions) >= limits.models
        if no_room and not self._settings.names_model(model):
            return None
        full = len(self._streams) >= limits.streams
        versions, segments = self._versions[model], self._segments[model]
        if version not in {None, *versions} and (full or _named(versions) >= limits.versions):
            version = OVERFLOW
        new_segment = segment not in segments
        if segment is not None and (full or (new_segment and _named(segments) >= limits.segments)):
            segment = OVERFLOW
        admitted = Stream(model, version, segment)
        if admitted not in self._streams:
            self._add(admitted)
            self._grown_models.add(model)
        return admitted

    def room(self) -> int | None:
        if not self._grown_models:
            return None
        limits = self._limits
        left = [limits.models - len(self._versions), limits.streams - len(self._streams)]
        for model in self._grown_models:
            if versions := _named(self._versions[model]):
                left.append(limits.versions - versions)
            if segments := _named(self._segments[model]):
                left.append(limits.segments - segments)
        return max(min(left), 0)

    def _add(self, stream: Stream) -> None:
        self._streams.add(stream)
        self._versions[stream.model].add(stream.version)
        self._segments[stream.model].add(stream.segment)


def _named(names: set[str | None]) -> int:
    """How many versions or segments count against their cap."""
    return len(names) - (None in names) - (OVERFLOW in names)
