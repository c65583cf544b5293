"""All the settings, and how one model's own are found."""

import json
import re
import tomllib
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator
from pydantic_settings import (
    BaseSettings,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)
from pydantic_settings import SettingsError as SourceError

from monitor.config.alerts import AlertSettings
from monitor.config.base import DAY, HOUR, IS_DURATION, SettingsSection, Span, duration
from monitor.config.connections import HttpSettings, KafkaSettings, RedisSettings, WorkerSettings
from monitor.config.drift import BaselineSettings, DriftSettings
from monitor.config.explain import ExplainSettings
from monitor.config.inbox import InboxSettings
from monitor.config.inputs import InputSettings
from monitor.config.logins import SchemaRegistrySettings
from monitor.config.notify import NotifySettings
from monitor.config.routing import QueueSettings, RoutingSettings
from monitor.config.serve import ServeSettings
from monitor.events import Answer, ClassName, LabelSource
from monitor.stats.grid import RESOLUTION


class SettingsError(ValueError):
    """The settings can't be used. The message is one line, and names the key."""

    @classmethod
    def of(cls, error: ValidationError) -> Self:
        return cls("; ".join(map(_describe, error.errors())))


def _listed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.startswith("[") else [v.strip() for v in value.split(",")]


def _scalar(value: Any) -> Any:
    """The environment has only text, for what a file would write as a number or a boolean."""
    spelt = isinstance(value, str) and re.fullmatch(r"true|false|0|[1-9][0-9]{0,8}", value.lower())
    return json.loads(value.lower()) if spelt else value


T = TypeVar("T")


def _spellings(name: str, named: dict[str, T]) -> list[T]:
    """What the file says of a name, then what the environment says of it in lower case."""
    return [named[key] for key in dict.fromkeys([name, name.lower()]) if key in named]


Kept = Annotated[float, Field(ge=HOUR), BeforeValidator(duration), IS_DURATION]


class CalibrationSettings(SettingsSection):
    bins: int = 15
    """The number of confidence bins, which must divide 300. Changing it needs a new
    `redis.prefix` or data folder."""
    binning: Literal["fixed", "quantile"] = "fixed"
    """Bins of equal width (`fixed`) or of about equal count (`quantile`), for
    `truthful_confidence`, `ece` and the reliability diagram."""
    min_labels: int = Field(30, ge=1)
    """The fewest labels needed to judge or rank a model. A window with fewer has no accuracy or
    calibration in `/metrics`."""

    @field_validator("bins")
    @classmethod
    def _fits_the_grid(cls, bins: int) -> int:
        if bins < 1 or RESOLUTION % bins:
            raise ValueError(f"must divide {RESOLUTION}, as 5, 10, 15, 20, 50 and 100 do")
        return bins


class JoinSettings(SettingsSection):
    horizon: Span = DAY
    """How long a prediction or a label waits for the other, from the request's latest event.
    Duplicates are recognised for as long."""


class LabelSettings(SettingsSection):
    trusted: Annotated[tuple[LabelSource, ...], NoDecode, BeforeValidator(_listed)] = ("outcome",)
    """The label sources that are a fair sample of traffic. Only these and audits count towards
    accuracy, calibration and drift."""
    default: Annotated[Answer | None, BeforeValidator(_scalar)] = None
    """The label of a request that has none after `mature_after`, which must be set too. For a
    bare `confidence`, `true` or `false` says whether the answer was right."""
    mature_after: Span | None = None
    """How long labels take to arrive. Drift tests and figures that need labels wait this long,
    and their windows move back to match."""


class RetentionSettings(SettingsSection):
    """How long each size of bucket is kept after it closes."""

    minutes: Kept = 3 * HOUR
    """How long the sums for each minute are kept."""
    hours: Kept = 8 * DAY
    """How long the sums for each hour are kept."""
    days: Kept = 90 * DAY
    """How long the sums for each day are kept."""


class LimitSettings(SettingsSection):
    models: int = Field(200, ge=1)
    """The most live models. The predictions of any further model are refused, unless it is named
    under `models`."""
    segments: int = Field(200, ge=1)
    """The most live segments of one model. Further ones are counted together as `__overflow__`."""
    versions: int = Field(10, ge=1)
    """The most live versions of one model. Further ones are counted together as `__overflow__`."""
    streams: int = Field(2_000, ge=1)
    """The most live streams in all. Past it, new segments and versions count as `__overflow__`."""
    retire_after: Span = 7 * DAY
    """How long a stream may be idle before it retires. It then loses its metrics and alerts,
    and no longer counts towards these caps."""
    future: Span = DAY
    """How far ahead of the clock an event's time may be before the event is refused."""


class SegmentOverrideSettings(SettingsSection):
    routing: RoutingSettings = RoutingSettings()
    """The segment's own routing."""


class ModelOverrideSettings(SettingsSection):
    classes: tuple[ClassName, ...] | None = None
    """Class names, for events that give none. In a binary task, the second is the positive
    class."""
    decision_threshold: float | None = Field(None, gt=0, lt=1)
    """In a binary task, the probability from which the positive class is the answer. Unset, the
    likelier class is."""
    routing: RoutingSettings = RoutingSettings()
    """The model's own routing."""
    labels: LabelSettings = LabelSettings()
    """The model's own rules for labels."""
    baseline: BaselineSettings = BaselineSettings()
    """The model's own rules for learning a baseline."""
    drift: DriftSettings = DriftSettings()
    """The model's own drift sensitivity."""
    alerts: AlertSettings = AlertSettings()
    """The model's own limit on errors."""
    segments: dict[str, SegmentOverrideSettings] = Field(default_factory=dict)
    """Settings for single segments of the model, by name."""


@dataclass(frozen=True)
class ModelSettings:
    """The deployment's settings with one model's own laid over them."""

    classes: tuple[str, ...] | None
    decision_threshold: float | None
    routing: RoutingSettings
    labels: LabelSettings
    baseline: BaselineSettings
    drift: DriftSettings
    alerts: AlertSettings
    retention: RetentionSettings
    segments: dict[str, RoutingSettings]

    @property
    def promises(self) -> bool:
        """Whether `routing.max_error` applies to any of its segments."""
        return any(rule.max_error is not None for rule in (self.routing, *self.segments.values()))

    @property
    def limits_errors(self) -> bool:
        """Whether any of its requests can raise the `error_rate` alert."""
        return self.alerts.max_error is not None or self.promises

    def error_limit(self, segment: str | None) -> float | None:
        """The error rate over which a segment's answered requests raise that alert."""
        return self.alerts.max_error or self.routing_for(segment).max_error

    def routing_for(self, segment: str | None) -> RoutingSettings:
        if segment is None or not self.segments:
            return self.routing
        return self.segments.get(segment) or self.segments.get(segment.lower(), self.routing)


#: Figures that wait for labels to mature are summed from day buckets, not from the running total.
_MATURE_HISTORY = 400 * DAY


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="MONITOR_",
        env_nested_delimiter="__",
        extra="forbid",
        frozen=True,
        ser_json_inf_nan="strings",
    )

    kafka: KafkaSettings = KafkaSettings()
    """The connection to Kafka."""
    redis: RedisSettings = RedisSettings()
    """The connection to Redis."""
    schema_registry: SchemaRegistrySettings = SchemaRegistrySettings()
    """The connection to a Confluent-compatible schema registry."""
    serve: ServeSettings = ServeSettings()
    """The folder that `monitor serve` uses in place of Kafka and Redis."""
    http: HttpSettings = HttpSettings()
    """Where a worker or `monitor serve` listens, and who may send or see requests there."""
    worker: WorkerSettings = WorkerSettings()
    """How a worker paces itself, recovers and logs."""
    inputs: InputSettings = InputSettings()
    """How the predictions topic and files are read."""
    calibration: CalibrationSettings = CalibrationSettings()
    """How calibration is measured."""
    join: JoinSettings = JoinSettings()
    """How labels are matched with their predictions."""
    labels: LabelSettings = LabelSettings()
    """Which labels count, and when."""
    routing: RoutingSettings = RoutingSettings()
    """Which answers are held back for a person to see."""
    queues: dict[str, QueueSettings] = {}
    """The capacity of each review queue, by the name in `routing.queue`."""
    inbox: InboxSettings = InboxSettings()
    """The page where people review escalations."""
    baseline: BaselineSettings = BaselineSettings()
    """How a model's normal behaviour is learnt. Learning ends once both the size and the
    duration are reached."""
    drift: DriftSettings = DriftSettings()
    """How sensitive the drift alerts are."""
    alerts: AlertSettings = AlertSettings()
    """When answers are wrong too often, whatever the baseline."""
    explain: ExplainSettings = ExplainSettings()
    """How many requests are kept, to find the slice of traffic that accounts for a change."""
    notify: NotifySettings = NotifySettings()
    """Where alerts are announced."""
    retention: RetentionSettings = RetentionSettings()
    """How long sums are kept once their period ends. The all-time total never expires."""
    limits: LimitSettings = LimitSettings()
    """Caps that bound memory and the number of metrics. A stream is one combination of model,
    version and segment."""
    models: dict[str, ModelOverrideSettings] = {}
    """Settings for single models, by name."""

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @model_validator(mode="after")
    def _defaults_mature(self) -> Self:
        for name, model in self._by_model.items():
            if model.labels.default is not None and model.labels.mature_after is None:
                where = "labels" if name is None else f"models.{name}.labels"
                raise ValueError(f"{where}.default needs {where}.mature_after")
        return self

    def for_model(self, name: str) -> ModelSettings:
        """Names from the environment arrive in lower case, so those match in any case."""
        known = self._by_model
        return known.get(name) or known.get(name.lower()) or known[None]

    def names_model(self, name: str) -> bool:
        return bool(_spellings(name, self.models))

    def all_routing(self) -> list[RoutingSettings]:
        """Every set of routing rules that some request could fall under."""
        models = self._by_model.values()
        return [rule for model in models for rule in (model.routing, *model.segments.values())]

    def has_groups(self) -> bool:
        return any(model.drift.group_by for model in self._by_model.values())

    def queue(self, name: str) -> QueueSettings:
        return reduce(QueueSettings.overridden_by, _spellings(name, self.queues), QueueSettings())

    def replace(self, **sections: Any) -> "Settings":
        """A copy with some sections replaced. The environment isn't read again."""
        return Settings.model_construct(
            None, **{**{k: getattr(self, k) for k in Settings.model_fields}, **sections}
        )

    @cached_property
    def _by_model(self) -> dict[str | None, ModelSettings]:
        resolved: dict[str | None, ModelSettings] = {None: self._resolve([])}
        for name in self.models:
            resolved[name] = self._resolve(_spellings(name, self.models))
        return resolved

    def _resolve(self, layers: list[ModelOverrideSettings]) -> ModelSettings:
        own = ModelOverrideSettings()
        routing, labels, baseline, drift = self.routing, self.labels, self.baseline, self.drift
        alerts = self.alerts
        for layer in layers:
            own = own.overridden_by(layer)
            routing = routing.overridden_by(layer.routing)
            labels = labels.overridden_by(layer.labels)
            baseline = baseline.overridden_by(layer.baseline)
            drift = drift.overridden_by(layer.drift)
            alerts = alerts.overridden_by(layer.alerts)
        segments = {name: routing for layer in layers for name in layer.segments}
        for name in segments:
            for segment in (s for layer in layers for s in _spellings(name, layer.segments)):
                segments[name] = segments[name].overridden_by(segment.routing)
        kept = self.retention
        if wait := labels.mature_after:
            days = max(kept.days, _MATURE_HISTORY) + wait
            kept = RetentionSettings(minutes=kept.minutes, hours=kept.hours + wait, days=days)
        return ModelSettings(
            own.classes,
            own.decision_threshold,
            routing,
            labels,
            baseline,
            drift,
            alerts,
            kept,
            segments,
        )


def load_settings(path: Path | None = None) -> Settings:
    """Read a TOML file, if there is one, and let the environment override it."""
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
        # Checked here, since the constructor takes options of its own among its keywords.
        if unknown := written.keys() - Settings.model_fields.keys():
            raise SettingsError(f"unknown setting {min(unknown)}")
        return Settings(**written)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{path} is not TOML in UTF-8: {error}") from None
    except SourceError as error:
        raise SettingsError(f"bad setting in the environment: {error}") from None
    except ValidationError as error:
        raise SettingsError.of(error) from None


def _describe(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"unknown setting {key}"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else str(message)
