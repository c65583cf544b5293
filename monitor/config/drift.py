"""What a model is compared with, and how rarely the comparison may cry wolf."""

from pydantic import Field

from monitor.config.base import DAY, MINUTE, Duration, Section, Span


class Baseline(Section):
    size: int = Field(2_000, gt=0)
    min_duration: Duration = DAY


class Drift(Section):
    false_alarm_every: Span = 365 * DAY
    min_effect: float = Field(0.02, ge=0, lt=1)
    step: int = Field(MINUTE, gt=0)
