"""The routing policy in force: the settings, and what has been learnt from labels and traffic."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from monitor.config import Settings
from monitor.config.routing import Routing
from monitor.events import iso
from monitor.pipeline.streams import Stream
from monitor.pipeline.tables import PENALTIES
from monitor.stats import risk
from monitor.stats.grid import CONFIDENCE, Cells, Floats
from monitor.stats.recalibration import IDENTITY, Curve, fit

FORMAT = 1

#: The settings that a decision depends on. They hold no secrets.
_SHARED_SETTINGS = ("routing", "models", "inputs")


class Pool(NamedTuple):
    """Whose budget a request draws on. Shadow traffic has a copy, so it takes no real place."""

    queue: str
    shadow: bool = False

    @classmethod
    def of(cls, routing: Routing) -> "Pool":
        return cls(routing.queue, routing.shadow)


@dataclass(frozen=True)
class Policy:
    """`curves` holds each stream's recalibration, and `model_curves` serve streams yet unseen.

    `demand` is each pool's risky requests an hour, by bin of expected loss.
    """

    settings: Settings
    time: float = 0.0
    curves: Mapping[Stream, Curve] = field(default_factory=dict)
    model_curves: Mapping[str, Curve] = field(default_factory=dict)
    demand: Mapping[Pool, Floats] = field(default_factory=dict)
    _bars: dict[tuple[Curve, float], Floats] = field(default_factory=dict, repr=False)

    def routing(self, stream: Stream) -> Routing:
        return self.settings.for_model(stream.model).routing_for(stream.segment)

    def curve(self, stream: Stream) -> Curve:
        return self.curves.get(stream) or self.model_curves.get(stream.model, IDENTITY)

    def bars(self, curve: Curve, margin: float) -> Floats:
        """The least stated confidence that a curve answers at, for each of `PENALTIES`."""
        if (curve, margin) not in self._bars:
            penalties = np.array(PENALTIES)
            stated = np.union1d(
                CONFIDENCE.edges, np.clip(risk.threshold([0, *PENALTIES]) + margin, 0, 1)
            )
            answers = risk.should_answer(
                curve.cautious(stated[:, None], penalties), penalties, margin
            )
            least = np.where(answers.any(axis=0), stated[answers.argmax(axis=0)], np.inf)
            self._bars[curve, margin] = np.maximum.accumulate(least)
        return self._bars[curve, margin]

    def to_json(self) -> dict[str, Any]:
        """What `GET /policy` serves."""
        include = set(_SHARED_SETTINGS)
        settings = json.loads(self.settings.model_dump_json(include=include, exclude_unset=True))
        settings["routing"] = json.loads(self.settings.routing.model_dump_json())
        return {
            "format": FORMAT,
            "time": iso(self.time),
            "settings": settings,
            "curves": [
                {**stream._asdict(), "curve": curve.to_json()}
                for stream, curve in self.curves.items()
            ],
            "model_curves": {name: curve.to_json() for name, curve in self.model_curves.items()},
        }

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Policy":
        if document.get("format") != FORMAT:
            raise ValueError(
                f"this release reads policy format {FORMAT}, not {document.get('format')}"
            )
        sections: dict[str, Any] = {
            name: TypeAdapter(Settings.__annotations__[name]).validate_python(section)
            for name, section in document["settings"].items()
            if name in _SHARED_SETTINGS
        }
        return cls(
            Settings.model_construct(None, **sections),
            curves={
                Stream(c["model"], c["version"], c["segment"]): Curve.from_json(c["curve"])
                for c in document["curves"]
            },
            model_curves={name: Curve.from_json(c) for name, c in document["model_curves"].items()},
        )


def learn_curves(windows: Mapping[Stream, Sequence[Cells]]) -> tuple[dict[Stream, Curve], Curve]:
    """Curves for one model's streams, and for the model, from labels in ever longer windows."""
    ages = {
        stream: np.maximum(np.diff(np.array(nested), axis=0, prepend=0), 0)
        for stream, nested in windows.items()
    }
    whole = np.sum(list(ages.values()), axis=0)

    def bands(sums: Floats) -> list[Cells]:
        return [Cells(*band) for band in sums]

    model = fit(bands(whole))
    if len(ages) == 1:
        return dict.fromkeys(ages, model), model
    return {stream: fit(bands(own), bands(whole - own)) for stream, own in ages.items()}, model
