"""How the page writes numbers and times. A figure that doesn't apply is a dash."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

_NONE = "–"


def count(value: float) -> str:
    return f"{round(value):,}"


def percent(share: float | None) -> str:
    """Never rounds to none or all what isn't.

    >>> percent(0.5), percent(0.99996), percent(0.00002), percent(None)
    ('50.0%', '>99.9%', '<0.1%', '–')
    """
    if share is None:
        return _NONE
    if 1e-9 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 - 1e-9 else f"{share:.1%}"


def points(gap: float | None) -> str:
    return _NONE if gap is None else f"{gap * 100:+z.1f}".replace("-", "−")


def number(value: float | None) -> str:
    return _NONE if value is None else f"{value:z,.3f}".replace("-", "−")


def small(value: float | None) -> str:
    return _NONE if value is None else f"{value:.1e}".replace("e-0", "e-").replace("e+00", "")


def moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}"


def words(code: str) -> str:
    return code.replace("_", " ")


FILTERS: dict[str, Callable[[Any], str]] = {
    "thousands": count,
    "percent": percent,
    "points": points,
    "number": number,
    "small": small,
    "moment": moment,
    "words": words,
}
