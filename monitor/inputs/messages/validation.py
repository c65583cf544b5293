"""The last step for every event: check its types, and normalise its time and its output."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import starmap
from typing import Any

from pydantic import ValidationError

from monitor.config.inputs import SourceSettings
from monitor.events import (
    CLIENT_NOTE,
    LABEL,
    MAX_MESSAGE_BYTES,
    OUTPUT_FIELDS,
    PREDICTION,
    EventColumns,
    Prediction,
    Refusal,
    Role,
    explain,
    is_label,
    rows_of,
)
from monitor.inputs import spellings
from monitor.inputs.formats.shapes import other_format
from monitor.inputs.messages.by_column import checked_columns, column_checker
from monitor.inputs.messages.respelling import respelt
from monitor.inputs.messages.tags import are_plain, packed_tags, read_packed_tags, read_tags
from monitor.inputs.replies import ReplyReader
from monitor.inputs.spellings import LAST_SECOND, Times
from monitor.printed import unwrapped
from monitor.scoring.vectors import packed

#: These formats give a confidence as a probability, whatever scale the user's own events have.
_FRACTIONS = ("openai-logprobs", "gemini", "gemini-logprobs", "huggingface", "huggingface-top")

#: An event with none of these says nothing, as when another system's message has an id and a model.
_SUBSTANCE = {
    "predictions": frozenset({*OUTPUT_FIELDS, "decision"}),
    "labels": frozenset({"label", "correct"}),
    None: frozenset({*OUTPUT_FIELDS, "decision", "label", "correct"}),
}

#: `_normalise` never touches these fields, unless the source rescales.
_FINAL = frozenset(
    {"id", "model", "version", "segment", "classes", "member_names", "answer", "decision"}
    | {"penalty", "context", "correct", "members", "probs", "probability", "votes", "source"}
)
_NANS = ("NaN", "nan")

_SCHEMAS = {"predictions": PREDICTION.validator, "labels": LABEL.validator}


def too_large() -> Refusal:
    return Refusal("limit", f"the message is over {MAX_MESSAGE_BYTES:,} bytes")


class Validator:
    """Makes events of fields that have our names. Its methods raise only `Refusal`."""

    def __init__(self, source: SourceSettings) -> None:
        self._source = source
        self._scale = 1 if source.format in _FRACTIONS else source.confidence_scale
        self.times = Times(source)
        #: Whether validating an event a second time would change its numbers again.
        self.rescales = self._scale != 1 or source.logits

    @cached_property
    def replies(self) -> ReplyReader:
        return ReplyReader(self._source.words, self._source.confidence_scale)

    def event(self, fields: Any, role: Role | None) -> Any:
        """Validate a prediction or a label. With no `role`, the fields show which it is."""
        try:
            event = _checked(fields, role)
        except ValidationError:
            try:
                event = _checked(respelt(fields) if isinstance(fields, Mapping) else fields, role)
            except ValidationError as error:
                raise _with_format(explain(error), fields) from None
        if _is_empty(event, role) and (other := other_format(fields, "native")):
            raise other
        for refusal in self._normalise([event]).values():
            raise refusal
        return event

    def from_json(self, values: Sequence[bytes | None], role: Role, packs: bool) -> list[Any]:
        """A fast path for JSON that needs no mapping, which pydantic checks as it parses.

        It gives None for a message that doesn't fit, and the usual way then says why.
        """
        validate, events = _SCHEMAS[role].validate_json, []
        lacks_keys = _SUBSTANCE[role].isdisjoint
        for value in values:
            try:
                event = validate(value) if value and len(value) <= MAX_MESSAGE_BYTES else None
            except ValidationError:
                event = None
            if packs and event:
                if "members" in event:
                    event["members"] = packed(event["members"])
                if "tags" in event:
                    event["tags"] = packed_tags(event["tags"])
            if event and (lacks_keys(event) or ("text" in event and _is_empty(event, role))):
                event = None
            events.append(event)
        for index in self._normalise(events, packs):
            events[index] = None
        return events

    def from_like_json(self, values: Sequence[bytes | None], role: Role) -> Sequence[Any] | None:
        """As `from_json` with `packs`, and faster still. It gives None unless all are alike.

        Events that need no normalising come as `EventColumns`.
        """
        columns = checked_columns(values, role)
        if columns is None or _SUBSTANCE[role].isdisjoint(columns):
            return None
        unfinished = {name for name, column in columns.items() if not _is_normal(name, column)}
        if "tags" in columns:
            tags = columns["tags"] = list(map(packed_tags, columns["tags"]))
            if set(map(type, tags)) == {bytes} and are_plain(tags):
                unfinished.remove("tags")
        if not unfinished:
            return EventColumns(columns)
        if unfinished == {"time"} and set(map(type, columns["time"])) <= {str, int}:
            with suppress(Refusal):
                return EventColumns(columns | {"time": list(map(self._time, columns["time"]))})
        events: list[Any] = rows_of(columns)
        if "text" in columns:
            events = [None if _is_empty(event, role) else event for event in events]
        for index in self._normalise(events, packs=True):
            events[index] = None
        return events

    def from_columns(self, columns: Mapping[str, Sequence[Any]]) -> Sequence[Any] | None:
        """A fast path for a table of predictions, which pydantic checks a column at a time.

        It gives None if any row doesn't fit, and the usual way then says which and why.
        Events that have no times, and need no normalising, come as `EventColumns`.
        """
        if CLIENT_NOTE in columns:
            return None  # A bad note would be left out of its column, and the rest would move up.
        names = [name for name in columns if name in Prediction.__annotations__]
        try:
            checked = {name: column_checker("predictions", name)(columns[name]) for name in names}
        except ValidationError:
            return None
        # Times are put in order event by event, so columns would gain nothing.
        if (
            not self.rescales
            and "time" not in checked
            and all(starmap(_is_normal, checked.items()))
        ):
            return EventColumns(checked)
        events = rows_of(checked)
        return None if self._normalise(events) else events

    def _normalise(self, events: Sequence[Any], packs: bool = False) -> dict[int, Refusal]:
        """Read each event's time, `text` and tags, and scale its output, in place.

        Returns why any of them can't be used, by index.
        """
        refusals, scaled, logits = {}, self._scale != 1, self._source.logits
        with_packed_tags = []
        for index, event in enumerate(events):
            if event is None:
                continue
            try:
                time = event.get("time")
                if time is None and CLIENT_NOTE in event:
                    time = event["time"] = event[CLIENT_NOTE].get("time")
                if time is not None and not (type(time) is float and time < LAST_SECOND):
                    event["time"] = self._time(time)
                if scaled or type(event.get("confidence")) is str:
                    self._scale_confidence(event)
                if logits:
                    _from_logits(event)
                if "text" in event:
                    self._read_text(event)
                if "label" in event and event["label"] in _NANS:
                    _drop_nan_label(event)
                if "tags" in event:
                    if packs and type(event["tags"]) is bytes:
                        with_packed_tags.append(event)
                    else:
                        read_tags(event)
                if "prediction" in event:
                    for refusal in self._normalise([event["prediction"]]).values():
                        raise refusal
            except Refusal as refusal:
                refusals[index] = refusal
        if with_packed_tags:
            read_packed_tags(with_packed_tags)
        return refusals

    def _time(self, time: Any) -> float:
        try:
            return self.times.read(time)
        except ValueError as error:
            raise Refusal("time", f"time: {error}") from None

    def _scale_confidence(self, event: Prediction) -> None:
        confidence = event.get("confidence")
        if isinstance(confidence, str):
            try:
                event["confidence"] = spellings.number(confidence, self._scale)
            except ValueError as error:
                raise Refusal("schema", f"confidence: {error}") from None
        elif confidence is not None:
            event["confidence"] = confidence / self._scale

    def _read_text(self, event: Prediction) -> None:
        text = event["text"]
        if text is None or sum(event.get(name) is not None for name in OUTPUT_FIELDS) > 1:
            return  # Scoring refuses an event with two outputs.
        if len(text) > MAX_MESSAGE_BYTES:
            raise too_large()
        reply = self.replies.read(text)
        if event.get("answer") is None and reply.answer is not None:
            event["answer"] = unwrapped(reply.answer)  # as its label will be
        if event.get("decision") is None and reply.decision is not None:
            event["decision"] = reply.decision
        if reply.confidence is not None:
            event["confidence"] = reply.confidence
        if reply.confidence is not None or event.get("decision") == "abstain":
            del event["text"]


def _is_normal(name: str, column: list[Any]) -> bool:
    """Whether `_normalise` would plainly leave a field's values as they are."""
    if name == "time":
        return set(map(type, column)) == {float} and max(column) < LAST_SECOND
    if name == "confidence":
        return str not in set(map(type, column))
    if name == "label":
        return not any(nan in column for nan in _NANS)
    return name in _FINAL


def _is_empty(event: Any, role: Role | None) -> bool:
    """A null `text` says nothing either. OpenAI's SDK writes one in a response."""
    keys = _SUBSTANCE[role]
    if "text" in event and event["text"] is None:
        keys -= {"text"}
    return keys.isdisjoint(event)


def _with_format(refusal: Refusal, fields: Any) -> Refusal:
    """Add the name of the format that a refused message seems to be in, if it is another's."""
    other = other_format(fields, "native")
    return Refusal(other.cause, f"{refusal.detail}; {other.detail}") if other else refusal


def _checked(fields: Any, role: Role | None) -> Any:
    if role is None:
        role = "labels" if isinstance(fields, dict) and is_label(fields) else "predictions"
    return _SCHEMAS[role].validate_python(fields)


def _drop_nan_label(event: Any) -> None:
    """NaN as text is no label, unless it is a class: "nan" is also the code of a language."""
    if not any(event["label"] in (event.get(name) or ()) for name in ("classes", "probs")):
        event["label"] = None


def pack_members(event: Any) -> Any:
    """Pack a validated ensemble, as `from_json` does."""
    if "members" in event:
        event["members"] = packed(event["members"])
    return event


def _from_logits(event: Any) -> None:
    for name in ("probs", "probability"):
        if event.get(name) is not None:
            event[name] = _softmax(event[name])
    if event.get("members") is not None:
        event["members"] = [None if one is None else _softmax(one) for one in event["members"]]


def _softmax(logits: Any) -> Any:
    """Probabilities in the shape of the logits. A lone logit is the log-odds of class 1."""
    if isinstance(logits, float):
        return (1 + math.tanh(logits / 2)) / 2
    if isinstance(logits, dict):
        return dict(zip(logits, _softmax(list(logits.values())), strict=True))
    top = max(logits, default=0.0)
    weights = [math.exp(logit - top) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]
