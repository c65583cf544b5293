"""`POST /v1/predictions` and `POST /v1/labels`: events in, and decisions out.

A body's messages go into the input log as they came, refused ones too, with only their decisions
added. So they are counted, and become dead letters, as if they had been published to a topic.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from typing import Any, TypeVar, get_args

import msgspec
from aiohttp import web

from monitor.config import Settings
from monitor.config.inputs import SourceSettings
from monitor.events import CLIENT_NOTE, MAX_MESSAGE_BYTES, Prediction, Refusal, Reject, Role, Rows
from monitor.inputs.messages.decoder import Decoder, RawHeaders
from monitor.inputs.messages.paths import paths_in
from monitor.inputs.messages.validation import too_large
from monitor.join.labels import label_entries
from monitor.routing.policy import Policy
from monitor.scoring.columns import floats
from monitor.service.deciding import Decided, Decider, note_of, with_note
from monitor.service.messages import Incoming, Inlet
from monitor.service.sending import decoded, stand_ins
from monitor.web.access import Access
from monitor.web.ingest_body import MAX_BODY_BYTES, BodyReader, BodyRefused, split_body
from monitor.web.server import failure

S = TypeVar("S", bound=SourceSettings)

#: Other requests get a turn after this many of a body's events have been decided.
_SLICE = 1_000


@dataclass
class _Findings:
    """What came of a body's messages. An origin is a message's index in the body."""

    rejects: list[Reject] = field(default_factory=list)
    #: The origin and the decision of each event that passed. A message may hold several.
    origins: list[int] = field(default_factory=list)
    decisions: list[Decided] = field(default_factory=list)
    #: What goes into the log, and the origin of each.
    messages: list[Incoming] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)

    def add(self, origins: list[int], decided: list[Decided]) -> None:
        for origin, each in zip(origins, decided, strict=True):
            if type(each) is Refusal:
                self.rejects.append(each.at(origin))
            else:
                self.origins.append(origin)
                self.decisions.append(each)

    def withdraw(self, rejects: dict[int, Refusal]) -> None:
        """Refuse every event of the messages with these origins."""
        kept = [row for row, origin in enumerate(self.origins) if origin not in rejects]
        self.origins = [self.origins[row] for row in kept]
        self.decisions = [self.decisions[row] for row in kept]
        self.rejects = [reject for reject in self.rejects if reject.origin not in rejects]
        self.rejects += [refusal.at(origin) for origin, refusal in rejects.items()]

    def answer(self, role: Role) -> dict[str, Any]:
        rejects = sorted(self.rejects, key=lambda reject: reject.origin)
        answer = {
            "accepted": len(self.origins),
            "rejected": [{"index": i, "cause": cause, "detail": why} for i, cause, why in rejects],
        }
        if role == "labels":
            return answer
        in_order = self.decisions
        if rejects:
            origins = self.origins + [reject.origin for reject in rejects]
            unordered = self.decisions + [None] * len(rejects)
            in_order = [unordered[i] for i in sorted(range(len(origins)), key=origins.__getitem__)]
        return answer | {"decisions": in_order}


class Ingest:
    """The two routes. They decide by the policy of the moment, and never wait for the store."""

    def __init__(
        self,
        settings: Settings,
        inlet: Inlet,
        policy: Callable[[], Policy],
        clock: Callable[[], float],
    ) -> None:
        self._settings, self._inlet, self._clock = settings, inlet, clock
        self._decider, inputs = Decider(policy), settings.inputs
        sources = {"predictions": inputs, "labels": inputs.labels}
        #: The roles whose logs don't hold plain JSON. Their events go in decoded.
        self._encoded = {role for role, each in sources.items() if _as_json(each) is not each}
        inputs = _as_json(inputs).model_copy(update={"labels": _as_json(inputs.labels)})
        self._decoders = {role: Decoder(inputs, role, packs=True) for role in get_args(Role)}
        self._unpacked = {role: Decoder(inputs, role) for role in get_args(Role)}
        self._mapped_headers = _mapped_headers(settings)
        self._bodies = BodyReader()

    def routes(self, access: Access) -> list[web.RouteDef]:
        return [
            web.post(f"/v1/{role}", access.guard(partial(self._post, role)))
            for role in get_args(Role)
        ]

    async def _post(self, role: Role, request: web.Request) -> web.Response:
        try:
            async with self._bodies.reading(request) as body:
                answer = await self._take(role, split_body(body), self._headers(request))
        except BodyRefused as refusal:
            return failure(refusal.status, str(refusal), refusal.headers)
        return web.json_response(body=msgspec.json.encode(answer) + b"\n")

    async def _take(self, role: Role, values: list[bytes], headers: RawHeaders) -> dict[str, Any]:
        # Each message is stored with its own copy of the headers.
        if len(values) * sum(len(n) + len(v or b"") for n, v in headers or ()) > MAX_BODY_BYTES:
            raise BodyRefused(413, "The headers are too long for this many events.")
        findings = _Findings()
        for start in range(0, len(values), _SLICE):
            if start:
                await asyncio.sleep(0)
            await self._examine(role, values[start : start + _SLICE], start, headers, findings)
        await self._append(role, findings)
        return findings.answer(role)

    async def _append(self, role: Role, findings: _Findings) -> None:
        messages, sources = findings.messages, findings.sources
        refused = {
            source: too_large()
            for source, message in zip(sources, messages, strict=True)
            if len(message.value) > MAX_MESSAGE_BYTES
        }
        if refused:  # No topic would take these.
            kept = [index for index, source in enumerate(sources) if source not in refused]
            messages, sources = [messages[i] for i in kept], [sources[i] for i in kept]
        for index in await self._inlet.append(role, messages):
            refused[sources[index]] = Refusal("limit", "the message is too large for its topic")
        if refused:
            findings.withdraw(refused)

    async def _examine(
        self, role: Role, values: list[bytes], start: int, headers: RawHeaders, into: _Findings
    ) -> None:
        """Add to the findings for a slice of a body, which begins at the index `start`."""
        now, indices = self._clock(), range(start, start + len(values))
        batch = self._decoders[role].decode(values, indices, [now] * len(values), repeat(headers))
        rows: Rows[Any] = getattr(batch, role)
        into.rejects += batch.rejects
        # The messages that can't go into the log as they are, each with its decisions.
        apart: dict[int, list[Decided]] = {}
        if role == "labels":
            labels = label_entries(rows, floats(rows.stamps), now + self._settings.limits.future)
            into.rejects += labels.rejects
            into.origins += labels.origins
            into.decisions += [None] * len(labels.origins)
        elif rows:
            decided = await self._decider.decide(rows)
            into.add(rows.origins, decided)
            apart = _bind(rows, decided, values, start)
        if apart or role in self._encoded:
            for origin, value in enumerate(values, start):
                parts = [Incoming(value, headers)]
                if origin in apart or role in self._encoded:
                    parts = self._as_events(role, value, headers, apart.get(origin, []))
                into.messages += parts
                into.sources += [origin] * len(parts)
            return
        # A mapped message is decoded again as it is counted, which notes the paths that it lacks.
        reusable = rows.origins == list(indices) and not (batch.found or batch.absent)
        events = rows.events if reusable else repeat(None)
        into.messages += map(Incoming, values, repeat(headers), repeat(None), events)
        into.sources += indices

    def _as_events(
        self, role: Role, value: bytes, headers: RawHeaders, own: list[Decided]
    ) -> list[Incoming]:
        """A decoded message for each of a message's events, with its `own` decision if any."""
        batch = self._unpacked[role].decode([value], [0], [0.0], [headers])
        events = getattr(batch, role).events
        for event, each in zip(events, own, strict=False):
            if type(each) is not Refusal:
                event[CLIENT_NOTE] = note_of(each) | event.get(CLIENT_NOTE, {})
        return decoded(events) + stand_ins(batch.rejects)

    def _headers(self, request: web.Request) -> RawHeaders:
        """The headers that events may be read from. CloudEvents' get their names on Kafka."""
        found = []
        for name, text in request.headers.items():
            name, value = name.lower(), text.encode(errors="replace")
            if name in self._mapped_headers:
                found.append((name, value))
            if name.startswith("ce-"):
                found.append((name.replace("-", "_"), value))
        return found or None


def _bind(
    rows: Rows[Prediction], decided: list[Decided], values: list[bytes], start: int
) -> dict[int, list[Decided]]:
    """Note each decision in its event and its message, unless a client has decided already.

    Returns the decisions for the messages that can't take a note as they are, by origin.
    """
    sizes, others = Counter(rows.origins), defaultdict(list)
    for event, origin, each in zip(rows.events, rows.origins, decided, strict=True):
        given = event.get(CLIENT_NOTE)
        if (given and "hold" in given) or (type(each) is Refusal and sizes[origin] == 1):
            continue
        if given is None and sizes[origin] == 1:
            note = note_of(each)
            if noted := with_note(values[origin - start], note):
                values[origin - start], event[CLIENT_NOTE] = noted, note
                continue
        others[origin].append(each)
    return others


def _as_json(source: S) -> S:
    """How a body is read. It is JSON even where the topic has Confluent's frames, or OTLP."""
    if source.format == "otel":  # Its paths lead into spans, and its other settings are for them.
        return type(source)(words=source.words)
    return (
        source.model_copy(update={"format": "native"}) if source.format == "confluent" else source
    )


def _mapped_headers(settings: Settings) -> set[str]:
    """The headers that `inputs.fields` names, as `@name`. No other may be stored."""
    templates = [*settings.inputs.fields.values(), *settings.inputs.labels.fields.values()]
    paths = (path for template in templates for path in paths_in(template))
    return {path[1:].lower() for path in paths if path.startswith("@")}
