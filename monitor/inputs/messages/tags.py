"""Reads a prediction's tags. Tags that can't be kept are dropped, and never cost the event."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import json

from monitor.events import MAX_NAME_LENGTH, MAX_TAG_LENGTH, MAX_TAGS, MAX_TAGS_LENGTH, TAGS_DROPPED
from monitor.inputs.spellings import quoted

#: JSON, pandas and spreadsheets each write truth values in a case of their own.
_TRUTHS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


def packed_tags(tags: Any) -> Any:
    """A fast path: a map that has just been parsed from JSON, as the JSON that would be stored.

    Thousands of small maps in a batch cost more than all else that is done with them.
    """
    return json.encode(tags) if type(tags) is dict and tags else tags


def read_packed_tags(events: Sequence[dict[str, Any]]) -> None:
    """As `read_tags`, for events whose tags are all packed. They stay so if they are plain text."""
    if not are_plain([event["tags"] for event in events]):
        for event in events:
            event["tags"] = json.decode(event["tags"])
            read_tags(event)


def are_plain(packed: list[bytes]) -> bool:
    """Whether there is nothing in some packed tags that reading might change."""
    joined = b"".join(packed)
    if b"\\" in joined or max(map(len, packed)) > MAX_NAME_LENGTH:
        return False
    text = np.frombuffer(joined, np.uint8)
    quote, space, colon = (text == ord(sign) for sign in '" :')
    empty_or_padded = quote[:-1] & (quote | space)[1:] | space[:-1] & quote[1:]
    not_text = quote[:-2] & colon[1:-1] & ~quote[2:]
    if empty_or_padded.any() or not_text.any() or any(t.encode() in joined for t in _TRUTHS):
        return False
    return joined.isascii() or joined.decode().isprintable()


def read_tags(event: dict[str, Any]) -> None:
    """Leave `tags` a flat map of text, or absent. `events.dropped_tags` says why any were lost."""
    given = event.pop("tags")
    if given is None or _is_no_number(given):
        return
    if not isinstance(given, Mapping):
        event[TAGS_DROPPED] = 'tags must be a flat map, such as {"lang": "de"}'
        return
    if len(given) > MAX_TAGS:
        given = {name: value for name, value in given.items() if value is not None}
    if len(given) > MAX_TAGS:
        event[TAGS_DROPPED] = f"there are {len(given):,} tags, and the limit is {MAX_TAGS}"
        return
    tags = {}
    for name, value in given.items():
        try:
            if text := _text(value):
                tags[_name(name)] = text
        except ValueError as error:
            event.setdefault(TAGS_DROPPED, f"the tag {quoted(str(name))} {error}")
    while len("".join([*tags, *tags.values()])) > MAX_TAGS_LENGTH:
        del tags[max(tags, key=lambda name: len(name) + len(tags[name]))]
        event.setdefault(TAGS_DROPPED, f"the tags are over {MAX_TAGS_LENGTH:,} characters in all")
    if tags:
        event["tags"] = tags


@lru_cache(maxsize=1_024, typed=True)
def _name(name: Any) -> str:
    text = str(name).strip()
    if not 0 < len(text) <= MAX_NAME_LENGTH or not _is_unicode(text):
        raise ValueError(f"needs a name of 1 to {MAX_NAME_LENGTH} characters")
    return text


def _text(value: Any) -> str:
    """A tag's value as text, which is empty if it has none."""
    if type(value) is not str:
        if value is None or _is_no_number(value):
            return ""
        if isinstance(value, Mapping | list | tuple | set):
            raise ValueError("must be text, a number, true or false")
        value = str(value)
    text: str = value.strip()
    if len(text) > MAX_TAG_LENGTH:
        raise ValueError(f"is over {MAX_TAG_LENGTH} characters long")
    if not text.isascii() and not _is_unicode(text):
        raise ValueError("is not UTF-8: set inputs.encoding")
    return _TRUTHS.get(text, text)


def _is_no_number(value: Any) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def _is_unicode(text: str) -> bool:
    """Bytes of a file that don't decode are kept as lone surrogates, which can't be stored."""
    return text.encode(errors="replace").decode() == text
