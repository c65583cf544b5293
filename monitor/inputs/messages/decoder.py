"""Decodes messages. Each is validated alone, so a bad one can't affect its neighbours."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any, cast, get_args

from monitor.config.inputs import InputSettings, SourceSettings
from monitor.events import (
    MAX_MESSAGE_BYTES,
    Batch,
    Cause,
    EventColumns,
    Origin,
    Prediction,
    Refusal,
    Role,
    Rows,
)
from monitor.inputs.messages.absences import Absences
from monitor.inputs.messages.codecs import codec_for, parse_without_registry
from monitor.inputs.messages.framing import SCHEMA_HEADER, Codecs, Header, SchemaId, unframe
from monitor.inputs.messages.mapping import Mapper
from monitor.inputs.messages.paths import Headers
from monitor.inputs.messages.traced import TracedCalls
from monitor.inputs.messages.validation import Validator, pack_members, too_large
from monitor.inputs.messages.zeros import ProtoRecord, Zeros

RawHeaders = Sequence[Header] | None

#: Marks an event that was decoded before it was sent, so that no setting applies to it twice.
DECODED_HEADER = ("monitor-decoded", b"1")
#: Beside that header, it marks a stand-in for something that a route refused, and gives the cause.
REFUSED_HEADER = "monitor-refused"
_CAUSES, _LONGEST_DETAIL = get_args(Cause), 2_000


def schemas_named(messages: Iterable[tuple[bytes | None, RawHeaders]]) -> Counter[SchemaId]:
    """The schemas that decoding these messages needs, and how many messages name each."""
    frames = (unframe(value, raw or ()) for value, raw in messages if value is not None)
    return Counter(frame[0] for frame in frames if frame)


class SourceReader:
    """The codec, mapping and validation of one topic or file. Its methods raise only `Refusal`."""

    def __init__(self, source: SourceSettings) -> None:
        self.parse = codec_for(source)
        self.validator = Validator(source)
        self._mapper = Mapper(source, self.validator.replies) if source.reshapes else None
        self._zeros = Zeros(source)

    def events(
        self,
        document: Any,
        role: Role | None,
        headers: Headers,
        default_id: str = "",
        absences: Absences | None = None,
    ) -> list[Any]:
        """All the events in a document, or none. With no `role`, they may be of either kind."""
        found = [document]
        if self._mapper:
            found = self._mapper.events(document, headers, default_id, absences)
        if type(document) is ProtoRecord:
            return [self._event_of_protobuf(fields, document, role) for fields in found]
        return [self.validator.event(fields, role) for fields in found]

    def _event_of_protobuf(self, fields: Any, document: ProtoRecord, role: Role | None) -> Any:
        fields, marks = self._zeros.settle(fields, document, role)
        event = self.validator.event(fields, role)
        event.update(marks)
        return event


class Decoder:
    """Decodes one topic's messages. It does no I/O.

    It keeps nothing from one message to the next, except that OTLP exports are noted in `calls`.

    With `packs`, ensembles and tags may come out in compact forms, which only scoring can read.
    With `in_columns` too, the events may come as `EventColumns`.
    """

    def __init__(
        self,
        settings: InputSettings,
        role: Role,
        packs: bool = False,
        calls: TracedCalls | None = None,
        in_columns: bool = False,
    ) -> None:
        source = settings.for_labels() if role == "labels" else settings
        self._source, self._role, self._packs = source, role, packs
        self._in_columns = packs and in_columns
        self._reader = SourceReader(source)
        self._reader_of_decoded = SourceReader(SourceSettings(words=source.words))
        self._takes_events_as_they_are = not (source.reshapes or self._reader.validator.rescales)
        self._exports = None
        if source.format == "otel":
            # Serving code that imports the client shouldn't have to load protobuf.
            from monitor.inputs.messages.exports import ExportReader

            self._exports = ExportReader(settings, calls or TracedCalls())
            self._source, self._reader = self._exports.source, self._reader_of_decoded

    def decode(
        self,
        values: Sequence[bytes | None],
        origins: Iterable[Origin],
        stamps: Iterable[float],
        headers: Iterable[RawHeaders] | None = None,
        codecs: Codecs | None = None,
    ) -> Batch:
        """Every message becomes events or a reject, except tombstones, which are skipped.

        With a registry, `codecs` has one for each of the `schemas_named` by these messages.
        """
        ready = [None] * len(values) if codecs else self._by_fast_paths(values)
        batch, absences = Batch(), Absences(self._source)
        if isinstance(ready, EventColumns) or None not in ready:
            setattr(batch, self._role, Rows(ready, list(origins), list(stamps)))
        else:
            rows = getattr(batch, self._role)
            messages = zip(ready, values, origins, stamps, headers or repeat(None), strict=False)
            for event, value, origin, stamp, raw in messages:
                try:
                    if self._exports and value is not None and DECODED_HEADER not in (raw or ()):
                        self._exports.add(batch, value, _named(raw or ()), origin, stamp, absences)
                        continue
                    events = (event,) if event else self._events(value, raw or (), absences, codecs)
                    for each in events:
                        rows.append(each, origin, stamp)
                except Refusal as refusal:
                    batch.rejects.append(refusal.at(origin))
        batch.absent, batch.found = absences.fields(), absences.found()
        return batch

    def one(self, event: Mapping[str, Any]) -> Prediction:
        """Decode a prediction that is already in memory. Raises `Refusal`."""
        found: list[Prediction] = self._reader.events(event, "predictions", {})
        if len(found) != 1:
            raise Refusal("format", f"expected one prediction, found {len(found)}")
        return found[0]

    def _by_fast_paths(self, values: Sequence[bytes | None]) -> Sequence[Any]:
        """Each message's event, or None where it must be read the usual way."""
        if not self._takes_events_as_they_are:
            return [None] * len(values)
        validator = self._reader.validator
        alike = validator.from_like_json(values, self._role) if self._in_columns else None
        return alike or validator.from_json(values, self._role, self._packs)

    def _events(
        self, value: bytes | None, raw: Sequence[Header], absences: Absences, codecs: Codecs | None
    ) -> list[Any]:
        if value is None:
            return []
        if len(value) > MAX_MESSAGE_BYTES:
            raise too_large()
        reader = self._reader_of_decoded if DECODED_HEADER in raw else self._reader
        headers = _named(raw)
        if (cause := headers.get(REFUSED_HEADER)) in _CAUSES and DECODED_HEADER in raw:
            raise Refusal(cast(Cause, cause), value[:_LONGEST_DETAIL].decode(errors="replace"))
        if (codecs or SCHEMA_HEADER in headers) and (frame := unframe(value, raw)):
            schema, body = frame
            document = codecs[schema](body) if codecs else parse_without_registry(body)
        else:
            document = reader.parse(value)
        events = reader.events(document, self._role, headers, absences=absences)
        return list(map(pack_members, events)) if codecs and self._packs else events


def _named(raw: Sequence[Header]) -> Headers:
    return {name.lower(): text.decode(errors="replace") for name, text in raw if text}
