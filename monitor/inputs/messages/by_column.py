"""A fast path: JSON messages that all have the same keys are parsed straight into columns.

Pydantic then checks a column at a time, by the types in `events.py`. No dict is made for an event.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, get_args

import msgspec
import numpy as np
from pydantic import ConfigDict, TypeAdapter

from monitor.events import MAX_MESSAGE_BYTES, Label, Prediction, Role
from monitor.scoring.vectors import packed

_SCHEMAS: dict[Role, Any] = {"predictions": Prediction, "labels": Label}
#: With fewer messages, or more keys, it is as quick to check each message alone.
_FEWEST, _MOST_KEYS = 16, 64
#: So many messages go through every step together, which keeps them in the CPU's cache.
_AT_ONCE = 128
#: The usual parser refuses JSON that is nested about this deep, and msgspec doesn't.
_TOO_DEEP = 190


def checked_columns(values: Sequence[Any], role: Role) -> dict[str, list[Any]] | None:
    """Each field's values as the schema gives them, with ensembles packed.

    It gives None unless the messages are alike, and the schema takes them all.
    """
    if len(values) < _FEWEST or not (values[0] and values[-1]):
        return None
    try:
        keys, last = (msgspec.json.decode(values[end], type=dict).keys() for end in (0, -1))
        if keys != last or len(keys) > _MOST_KEYS or not keys >= _SCHEMAS[role].__required_keys__:
            return None
        columns: dict[str, list[Any]] = {k: [] for k in keys if k in _SCHEMAS[role].__annotations__}
        for start in range(0, len(values), _AT_ONCE):
            parsed = _parsed(values[start : start + _AT_ONCE], tuple(keys))
            for name, column in columns.items():
                column += _checked(role, name, parsed[name])
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    # A bad note is left out of its column.
    return columns if all(len(column) == len(values) for column in columns.values()) else None


@cache
def column_checker(role: Role, name: str) -> Callable[[Sequence[Any]], list[Any]]:
    """What checks many values of one field. It raises `ValidationError`."""
    schema = _SCHEMAS[role]
    kind: Any = schema.__annotations__[name]
    if name in schema.__required_keys__:
        (kind,) = get_args(kind)
    # Ids seldom repeat, so pydantic would look for each in its cache of strings in vain.
    config = ConfigDict(cache_strings=name != "id")
    return TypeAdapter(list[kind], config=config).validator.validate_python


def _parsed(values: Sequence[Any], keys: tuple[str, ...]) -> dict[str, list[Any]]:
    """Raises `ValueError` or `DecodeError` unless each is in bounds, with just these keys."""
    if not all(values) or (longest := max(map(len, values))) > MAX_MESSAGE_BYTES:
        raise ValueError
    parse, getters = _parser(keys)
    rows = list(map(parse, values))
    parsed = {key: list(map(get, rows)) for key, get in getters.items()}
    if longest > 2 * _TOO_DEEP and _may_be_too_deep(values, parsed):
        raise ValueError
    return parsed


@lru_cache(maxsize=64)
def _parser(keys: tuple[str, ...]) -> tuple[Callable[[bytes], Any], dict[str, Any]]:
    """What parses a message into a struct, and what gets each key's value from that."""
    names = {key: key if key == "members" else f"key{n}" for n, key in enumerate(keys)}
    row = msgspec.defstruct(
        "Row",
        [(name, list[list[float]] if name == "members" else Any) for name in names.values()],
        rename={name: key for key, name in names.items()},
        namespace={"__post_init__": _pack} if "members" in names else {},
        forbid_unknown_fields=True,
        gc=False,
    )
    return msgspec.json.Decoder(row).decode, {key: attrgetter(names[key]) for key in keys}


def _pack(row: Any) -> None:
    """This runs as each is parsed, so that the next ensemble reuses the memory of its floats."""
    row.members = packed(row.members)
    if type(row.members) is not tuple:
        raise ValueError


def _checked(role: Role, name: str, column: list[Any]) -> list[Any]:
    check, first = column_checker(role, name), column[0]
    if name == "members":  # The schema takes any float, so it is asked about each shape.
        check([[[0.0] * classes] * members for members, classes in {e[:2] for e in column}])
        return column
    if type(first) is str and first == column[-1] and column.count(first) == len(column):
        return check([first]) * len(column)
    return check(column)


def _may_be_too_deep(values: Sequence[bytes], parsed: dict[str, list[Any]]) -> bool:
    if all({list, dict}.isdisjoint(map(type, column)) for column in parsed.values()):
        return False
    text = np.frombuffer(b"".join(values), np.uint8)
    openings = np.flatnonzero((text == ord("[")) | (text == ord("{")))
    ends = np.fromiter(map(len, values), np.intp).cumsum()
    return bool(np.diff(openings.searchsorted(ends), prepend=0).max() >= _TOO_DEEP)
