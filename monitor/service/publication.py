"""What an evaluation gives to those who serve it, in a form that can pass through Redis.

It is MessagePack, which is read into the types that are named here and can run no code. It holds no
secret and quotes no request. Only workers with the same code and settings share one (see
`sharing.py`), so the format may change freely.
"""

import json
import zlib
from dataclasses import fields, replace
from functools import cache
from typing import Any, Self
from uuid import uuid4

import msgspec
import numpy as np

from monitor.config import Settings
from monitor.config.drift import DriftSettings
from monitor.evaluation.snapshot import ModelFigures, ModelView, Snapshot
from monitor.outputs.prometheus import Exposition
from monitor.routing.holds import HoldRules
from monitor.routing.policy import Policy, ReviewQueue
from monitor.routing.promises import Promise
from monitor.stats.error_limit import Goal
from monitor.stats.grid import Floats
from monitor.stats.promise import Thresholds
from monitor.stats.recalibration import IDENTITY, Curve
from monitor.streams import Stream

#: Figures are stale once they are this old, and have outlived this many evaluation periods.
STALE_SECONDS, _STALE_PERIODS = 60.0, 3


class _Learnt(msgspec.Struct):
    """A policy without its settings. Streams that share a curve still do, as routing is faster."""

    time: float
    curves: list[Curve]
    #: Positions in `curves`, or -1 for the identity.
    streams: dict[Stream, int]
    models: dict[str, int]
    demand: dict[ReviewQueue, Floats]
    promises: list[tuple[tuple[Stream, ...], str | None, Goal, Thresholds]]
    holds: HoldRules


class PackedPolicy(msgspec.Struct, frozen=True):
    learnt: bytes
    #: What `/policy` serves, less the holds, which each worker adds as they change.
    page: bytes

    @classmethod
    def of(cls, policy: Policy) -> Self:
        used = dict.fromkeys([*policy.curves.values(), *policy.model_curves.values()])
        curves = [curve for curve in used if curve is not IDENTITY]
        position = {curve: at for at, curve in enumerate(curves)} | {IDENTITY: -1}
        learnt = _Learnt(
            policy.time,
            curves,
            {stream: position[curve] for stream, curve in policy.curves.items()},
            {model: position[curve] for model, curve in policy.model_curves.items()},
            dict(policy.demand),
            [(each.streams, each.segment, each.goal, each.found) for each in policy.promises],
            policy.holds,
        )
        page = json.dumps(replace(policy, holds=HoldRules()).to_json())
        return cls(_pack(learnt), zlib.compress(page.encode(), 1))

    def unpack(self, settings: Settings) -> Policy:
        learnt: _Learnt = _unpack(self.learnt, _Learnt)
        curves = [*learnt.curves, IDENTITY]
        policy = Policy(
            settings,
            learnt.time,
            {stream: curves[at] for stream, at in learnt.streams.items()},
            {model: curves[at] for model, at in learnt.models.items()},
            learnt.demand,
            holds=learnt.holds,
        )
        promises = []
        for streams, segment, goal, found in learnt.promises:
            routing = settings.for_model(streams[0].model).routing_for(segment)
            promises.append(Promise(streams, segment, routing, goal, found))
        return policy.keeping(promises)

    def page_with(self, settings: Settings, holds: HoldRules) -> bytes:
        page = zlib.decompress(self.page)
        if served := Policy(settings, holds=holds).to_json().get("holds"):
            return b'%s, "holds": %s}' % (page.removesuffix(b"}"), json.dumps(served).encode())
        return page


#: The fields of a snapshot that are packed whole.
_PLAIN = {
    f.name: f.type for f in fields(Snapshot) if f.name not in ("settings", "policy", "models")
}


class Publication(msgspec.Struct, frozen=True):
    """A worker holds it as it is. The snapshot is unpacked only by the evaluator, for a report."""

    id: str
    policy: PackedPolicy
    #: The text of the metrics, as `Exposition` gives it.
    metrics: list[bytes]
    streams: list[Stream]
    models: list[bytes]
    plain: dict[str, bytes]
    #: In seconds: the time to the next evaluation, and between a browser's renewals of the page.
    period: float = 0.0
    refresh: float = 0.0
    #: The seconds that each periodic task last took.
    took: dict[str, float] = {}

    @property
    def stale_after(self) -> float:
        return max(STALE_SECONDS, _STALE_PERIODS * self.period)

    def snapshot(self, settings: Settings) -> Snapshot:
        views = [_unpack(view, ModelView) for view in self.models]
        return Snapshot(
            settings=settings,
            policy=self.policy.unpack(settings),
            models={view.name: view for view in views},
            **{name: _unpack(self.plain[name], kind) for name, kind in _PLAIN.items()},
        )


class Draft:
    """Packs a publication one model at a time, so that the figures are never all in memory."""

    def __init__(self) -> None:
        self._metrics = Exposition()
        self._models: list[bytes] = []

    def add(self, model: ModelFigures) -> None:
        self._metrics.add(model)
        self._models.append(_pack(model.view.briefly()))

    def finish(self, snapshot: Snapshot) -> Publication:
        return Publication(
            uuid4().hex,
            PackedPolicy.of(snapshot.policy),
            self._metrics.finish(snapshot),
            streams=[stream for view in snapshot.models.values() for stream in view.whole.streams],
            models=self._models,
            plain={name: _pack(getattr(snapshot, name)) for name in _PLAIN},
        )


def _pack(value: Any) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(value, enc_hook=_simplify), 1)


def _unpack(packed: bytes, kind: Any) -> Any:
    return _decoder(kind).decode(zlib.decompress(packed))


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, strict=False, dec_hook=_restore)


def _simplify(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.astype("<f8", copy=False).tobytes()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, DriftSettings):
        return value.model_dump()
    raise NotImplementedError(f"a publication can't hold {type(value)}")


def _restore(kind: Any, simple: Any) -> Any:
    if kind is DriftSettings:
        return DriftSettings.model_construct(**simple)
    shape, values = simple
    return np.ndarray(shape, "<f8", values)
