"""What every section of the settings is made of."""

import math
import re
from datetime import timedelta
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationError,
)

MINUTE, HOUR, DAY = 60, 3_600, 86_400

_UNITS = {"": 1, "s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_SHORT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([smhdw]?)\s*")
_PERCENT = re.compile(r"(\d+(?:\.\d+)?|\.\d+)\s*%")
_SHARES = 'a share is written like 0.02 or "2%"'


def duration(value: Any) -> Any:
    """Seconds, from ISO 8601 or from text such as `5m` and `30d`."""
    if not isinstance(value, str):
        return value
    if short := _SHORT.fullmatch(value):
        return float(short[1]) * _UNITS[short[2]]
    try:
        return TypeAdapter(timedelta).validate_python(value).total_seconds()
    except ValidationError:
        raise ValueError("a duration is seconds, ISO 8601, or like 5m, 24h and 30d") from None


def share(value: Any) -> Any:
    """A number, from text such as `2%`. What isn't text is left for pydantic to read.

    >>> share("0.7 %"), share(0.02)
    (0.007, 0.02)
    """
    if not isinstance(value, str):
        return value
    percent = _PERCENT.fullmatch(value.strip())
    try:
        return float(f"{percent[1]}e-2" if percent else value)
    except ValueError:
        raise ValueError(_SHARES) from None


def _proper(value: float) -> float:
    """A bare 1 or 2 is refused, since whoever wrote it may have meant percent."""
    if not 0 < value < 1:
        raise ValueError(f"must be over 0 and under 1: {_SHARES}")
    return value


def is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # Its text may quote a password.
        return False


def _trimmed(secret: SecretStr) -> SecretStr:
    return SecretStr(secret.get_secret_value().strip())


#: Tells the settings reference to write a number of seconds as a duration.
IS_DURATION = Field(json_schema_extra={"format": "duration"})

Duration = Annotated[float, Field(ge=0, lt=math.inf), BeforeValidator(duration), IS_DURATION]
Span = Annotated[float, Field(gt=0, lt=math.inf), BeforeValidator(duration), IS_DURATION]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(share)]
#: A share that is neither none nor all, such as a limit on errors.
ProperShare = Annotated[float, BeforeValidator(share), AfterValidator(_proper)]
#: It is trimmed, because a secret that was saved to a file often ends in a line break.
Secret = Annotated[SecretStr, AfterValidator(_trimmed)]


class SettingsSection(BaseModel):
    """A table of the settings file. An unknown key is an error.

    The docstring under each field goes to docs/reference/settings.md, by `make generate`. The
    generator reads it, because pydantic's `use_attribute_docstrings` would slow every start-up.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="strings")

    def overridden_by(self, other: Self) -> Self:
        """A copy that takes from `other` just the keys that were set there."""
        return self.model_copy(update={key: getattr(other, key) for key in other.model_fields_set})
