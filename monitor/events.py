"""The events that come in, and the batch they travel in.

A message is validated once, into a plain dict. These schemas check types and sizes; checks on
the numbers themselves are cheaper in columns, and live in `scoring`.
"""

import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Final,
    Generic,
    Literal,
    NamedTuple,
    Required,
    TypeVar,
    cast,
)

from pydantic import (
    AfterValidator,
    Field,
    OnErrorOmit,
    StrictBool,
    StrictFloat,
    StrictInt,
    StringConstraints,
    TypeAdapter,
    ValidationError,
)
from typing_extensions import TypedDict

from monitor.printed import PLAIN_ENDING, unwrapped

MAX_MESSAGE_BYTES = 1_048_576
MAX_ID_LENGTH = 512
MAX_NAME_LENGTH = 200
MAX_MEMBERS = 1_000
MAX_CLASSES = 50_000
MAX_TAGS = 64
MAX_TAG_LENGTH = 512
#: Of all a prediction's tags together, names included. They are stored in its record.
MAX_TAGS_LENGTH = 4_096

#: What databases, R and spreadsheets write in an empty cell, or where a formula failed.
MISSING = frozenset(
    {"", "na", "n/a", "nan", "nat", "null", "<na>", "\\n"}
    | {"#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!", "#null!", "#error!"}
)

_IN_ORDER = Field(union_mode="left_to_right")
_Number = Annotated[int, Field(strict=True, gt=-(10**40), lt=10**40), AfterValidator(str)]
_Text = Annotated[str, Field(strict=True)]
_Trimmed = Annotated[str, StringConstraints(strict=True, strip_whitespace=True)]

# A type checker sees what these come out as. Numbers are accepted as names, and become text.
# Ids and names lose the spaces round them. Classes keep theirs, so that scoring can add up the
# probabilities of "B" and " B".
if TYPE_CHECKING:
    Id = str
    Name = str
    ClassName = str
    Tags = dict[str, str]
    Version = str
    Time = float
else:
    Id = Annotated[
        Annotated[_Trimmed, Field(min_length=1, max_length=MAX_ID_LENGTH)] | _Number, _IN_ORDER
    ]
    _Short = Annotated[_Trimmed, Field(max_length=MAX_NAME_LENGTH)]
    # An accent can be encoded in two ways that look the same. Latin-1 has only the composed one.
    _Composed = Annotated[_Short, AfterValidator(partial(unicodedata.normalize, "NFC"))]
    Name = Annotated[
        Annotated[_Short, Field(pattern=r"^[\x00-\xff]*$")] | _Composed | _Number, _IN_ORDER
    ]
    ClassName = Annotated[Annotated[_Text, Field(max_length=MAX_NAME_LENGTH)] | _Number, _IN_ORDER]
    _Decimal = Annotated[StrictFloat, AfterValidator(lambda n: None if math.isnan(n) else str(n))]
    Version = Annotated[Name | _Decimal, _IN_ORDER]
    # Any spelling passes the schema. Validation then makes it Unix seconds, or refuses it.
    Time = Any
    # Any value passes the schema, since bad tags must not cost the event. Validation reads them.
    Tags = Any

Answer = Annotated[_Text | StrictBool | StrictInt | StrictFloat, _IN_ORDER]


def _vote(value: str | float) -> str | float | None:
    if isinstance(value, str):
        return unwrapped(value)
    return None if math.isnan(value) else value


def _label(value: str | float) -> str | float | None:
    label = _vote(value)
    return None if isinstance(label, str) and not label.strip() else label


# Plain values are taken by pydantic alone, and only the rest cost a call to Python.
_Plain = Annotated[_Text, Field(pattern=PLAIN_ENDING)] | StrictBool | StrictInt
_Answer = Annotated[_Plain | StrictFloat | Annotated[_Text, AfterValidator(unwrapped)], _IN_ORDER]
_Vote = Annotated[_Plain | Annotated[_Text | StrictFloat, AfterValidator(_vote)], _IN_ORDER]
_Label = Annotated[_Plain | Annotated[_Text | StrictFloat, AfterValidator(_label)], _IN_ORDER]

LabelSource = Literal["feedback", "outcome", "review"]

_Vector = Annotated[list[StrictFloat], Field(max_length=MAX_CLASSES, fail_fast=True)]
_ByClass = Annotated[dict[ClassName, StrictFloat], Field(max_length=MAX_CLASSES)]
_MEMBERS = Field(min_length=1, max_length=MAX_MEMBERS, fail_fast=True)


#: The key of an event's `ClientNote`. It is at the top of the message, whatever its format.
CLIENT_NOTE: Final = "monitor_client"

_Figure = Annotated[StrictFloat, Field(allow_inf_nan=False)]


class ClientNote(TypedDict, total=False):
    """What serving code did with a request. An entry that isn't valid is left out."""

    #: When, in Unix seconds. It stands in for a missing `time`.
    time: OnErrorOmit[_Figure]
    #: Whether the event is in the monitor's own fields, so that no format or mapping applies.
    native: OnErrorOmit[StrictBool]
    #: Whether the answer was kept from the user. The rest says why, as an escalation does.
    hold: OnErrorOmit[StrictBool]
    reasons: OnErrorOmit[Annotated[list[_Text], Field(max_length=20)]]
    message: OnErrorOmit[Annotated[_Text, Field(max_length=1_000)]]
    threshold: OnErrorOmit[_Figure]
    calibrated_confidence: OnErrorOmit[_Figure | None]
    expected_loss: OnErrorOmit[_Figure | None]


class Prediction(TypedDict, total=False):
    """One model's output for one request. Null means absent.

    Once validated, `confidence` is a number and `time` is Unix seconds. `text` remains only where
    no confidence could be read from it. `tags` is a flat map of text, or absent.
    """

    id: Required[Id]
    model: Required[Name]
    version: Version | None
    time: Time | None
    segment: Name | None
    classes: Annotated[list[ClassName], Field(max_length=MAX_CLASSES, fail_fast=True)] | None
    member_names: Annotated[list[Name], _MEMBERS] | None
    answer: _Answer | None
    decision: Literal["answer", "abstain"] | None
    penalty: Annotated[float, Field(ge=0)] | None
    context: Any
    tags: Tags | None
    label: _Label | None
    correct: bool | None
    members: (
        Annotated[
            Annotated[list[_Vector | None], _MEMBERS]
            | Annotated[list[StrictFloat | None], _MEMBERS]
            | Annotated[list[_ByClass | None], _MEMBERS],
            _IN_ORDER,
        ]
        | None
    )
    probs: Annotated[_Vector | _ByClass, _IN_ORDER] | None
    probability: StrictFloat | None
    votes: Annotated[list[_Vote | None], _MEMBERS] | None
    confidence: Annotated[StrictFloat | _Text, _IN_ORDER] | None
    text: _Text | None
    monitor_client: OnErrorOmit[ClientNote]


class Label(TypedDict, total=False):
    """The outcome of a request."""

    id: Required[Id]
    model: Name | None
    label: _Label | None
    correct: bool | None
    time: Time | None
    source: LabelSource | None
    prediction: Prediction | None
    monitor_client: OnErrorOmit[ClientNote]


PREDICTION = TypeAdapter(Prediction)
LABEL = TypeAdapter(Label)

#: A prediction holds exactly one of these, unless it is an abstention.
OUTPUT_FIELDS = ("members", "probs", "probability", "votes", "confidence", "text")

#: Where validation notes why it dropped tags. It is no field, so a message can't set it.
TAGS_DROPPED = "tags_dropped"

#: Marks a prediction whose `classes` are only in the order of a table's columns. It is no field.
ORDER_GUESSED = "order_guessed"

#: Names an event's outcome that is a Protobuf zero, and so may be unset. It is no field.
ZERO_OUTCOME = "zero_outcome"
#: Likewise for a prediction's `confidence` or `probability`, and for its `answer`.
ZERO_SCORE, ZERO_ANSWER = "zero_score", "zero_answer"

#: Which of the two kinds of event a topic carries.
Role = Literal["predictions", "labels"]

#: Why a message was refused. The set is closed because it labels a metric.
Cause = Literal["json", "schema", "probability", "label", "time", "limit", "format", "internal"]

#: Where a message came from, in its reader's own terms: a Kafka offset, or a file and line.
Origin = Any


class Reject(NamedTuple):
    """A refused message. `detail` is a sentence for a person, and never quotes `context`."""

    origin: Origin
    cause: Cause
    detail: str


#: The most keys that an `AbsentField` lists.
MAX_KEYS_SHOWN = 20


class AbsentField(NamedTuple):
    """A path or column that `inputs.fields` names, and that no message or row had."""

    field: str
    path: str
    #: The columns that are there, or the paths of the keys at the point where this one broke off.
    seen: tuple[str, ...]
    #: How many messages or rows it was looked for in.
    searched: int
    #: The file's name, or empty for messages.
    file: str = ""


class Refusal(ValueError):
    """Raised about one message, and caught where its origin is known."""

    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(detail)
        self.cause: Cause = cause
        self.detail = detail

    def at(self, origin: Origin) -> Reject:
        return Reject(origin, self.cause, self.detail)


def time_refusal(time: float) -> Refusal:
    """Why a time that is before 1970, or too far ahead, can't be used."""
    if time > 1e11:
        return Refusal(
            "time", f"time {time:.0f} is too large for Unix seconds: is it milliseconds?"
        )
    if time > 0:
        return Refusal("time", "time is too far in the future (see limits.future)")
    return Refusal("time", "time must be a moment from 1970 on")


E = TypeVar("E", Prediction, Label)


class EventColumns(Sequence[Any]):
    """Events that all have the same fields, kept as a list of values for each field.

    An event is made each time that it is asked for, so changing one has no effect.
    """

    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(self.columns["id"])

    def __getitem__(self, at: Any) -> Any:
        taken = {name: column[at] for name, column in self.columns.items()}
        return EventColumns(taken) if isinstance(at, slice) else taken

    def __iter__(self) -> Iterator[Any]:
        return iter(rows_of(self.columns))


def rows_of(columns: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{} for _ in columns["id"]]
    for name, column in columns.items():
        for row, value in zip(rows, column, strict=True):
            row[name] = value
    return rows


@dataclass(slots=True)
class Rows(Generic[E]):
    """Events in order of arrival, in three lists of one length.

    A stamp is when the event arrived, in Unix seconds: its Kafka timestamp, or the clock of a
    replay. It stands in for a missing `time`.
    """

    #: A list, unless a decoder was asked for columns. Only a list can be appended to.
    events: Sequence[E] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    stamps: list[float] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.events)

    def __add__(self, other: "Rows[E]") -> "Rows[E]":
        events = list(self.events) + list(other.events)
        return Rows(events, self.origins + other.origins, self.stamps + other.stamps)

    def append(self, event: E, origin: Origin, stamp: float) -> None:
        cast(list[E], self.events).append(event)
        self.origins.append(origin)
        self.stamps.append(stamp)

    def values(self, name: str) -> list[Any]:
        """One field of each event, or None where it lacks that."""
        if isinstance(self.events, EventColumns):
            return self.events.columns.get(name) or [None] * len(self)
        return [event.get(name) for event in self.events]

    def take(self, indices: list[int]) -> "Rows[E]":
        def taken(column: Sequence[Any]) -> list[Any]:
            return [column[index] for index in indices]

        if isinstance(self.events, EventColumns):
            events = EventColumns({name: taken(c) for name, c in self.events.columns.items()})
            return Rows(events, taken(self.origins), taken(self.stamps))
        return Rows(taken(self.events), taken(self.origins), taken(self.stamps))

    def between(self, start: int, stop: int) -> "Rows[E]":
        return Rows(self.events[start:stop], self.origins[start:stop], self.stamps[start:stop])


@dataclass(slots=True)
class Batch:
    """Decoded messages that are counted together, or not at all."""

    predictions: Rows[Prediction] = field(default_factory=Rows)
    labels: Rows[Label] = field(default_factory=Rows)
    rejects: list[Reject] = field(default_factory=list)
    #: Mapped fields that none of these messages had. For files, those that no row so far has had.
    absent: list[AbsentField] = field(default_factory=list)
    #: The other mapped fields, as (field, path), with how many messages or rows were read.
    found: dict[tuple[str, str], int] = field(default_factory=dict)


def dropped_tags(event: Mapping[str, Any]) -> str | None:
    """Why a validated prediction lost some or all of its tags, if it did."""
    return event.get(TAGS_DROPPED)


def is_label(event: Mapping[str, Any]) -> bool:
    """Tell a label from a prediction where the two are mixed, as in a file."""
    if event.get("decision") is not None or any(event.get(f) is not None for f in OUTPUT_FIELDS):
        return False
    if event.get("label") is not None or event.get("correct") is not None:
        return True
    # With an empty outcome and no place for an output, it is a label that says nothing.
    return ("label" in event or "correct" in event) and event.keys().isdisjoint(OUTPUT_FIELDS)


def seconds(time: datetime) -> float:
    """Unix seconds. A time with no zone is in UTC."""
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def time_of(text: str) -> float:
    """Unix seconds, from a time that `iso` wrote."""
    return datetime.fromisoformat(text).timestamp()


def iso(time: float) -> str:
    """Unix seconds as the ISO 8601 text that outgoing events and reports carry."""
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")


_SHAPES = {
    "id": "text or a whole number",
    "members": "a list of probability vectors, of maps by class, or of probabilities",
    "probs": "a list of probabilities, or a map of them by class",
    "votes": "a list of text or numbers",
    "confidence": 'a number, or a percentage such as "85%"',
    "answer": "text, a number, true or false",
    "label": "text, a number, true or false; if any of several is right, send `correct`",
}


def explain(error: ValidationError) -> Refusal:
    """Turn pydantic's report, which has an entry for each arm of a union, into one sentence."""
    problems = error.errors(include_url=False, include_context=False, include_input=False)
    first = problems[0]
    if not first["loc"]:
        return Refusal("schema", "an event must be a JSON object")
    path = first["loc"][: 2 if first["loc"][0] == "prediction" else 1]
    name = ".".join(map(str, path))
    for problem in problems:
        if problem["loc"][: len(path)] == path and problem["type"].endswith("too_long"):
            return Refusal("limit", f"{name}: {problem['msg']}")
    if first["type"] == "missing":
        return Refusal("schema", f"{name} is missing")
    if path[-1] in _SHAPES and not first["type"].endswith("too_short"):
        return Refusal("schema", f"{name} must be {_SHAPES[str(path[-1])]}")
    return Refusal("schema", f"{name}: {first['msg']}")
