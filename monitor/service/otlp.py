"""`POST /v1/traces` and `POST /v1/logs`: OTLP/HTTP, whatever format the topics have.

Only the predictions and labels of an export go into the input logs, already decoded, with the
reason for each refusal. Its prompts and its other spans are not kept. A reply that is logged apart
from its span waits for that in memory, so a crash can lose it after it has been acknowledged.
"""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial
from typing import get_args

import structlog
from aiohttp import web

from monitor.config.inputs import InputSettings
from monitor.errors import Overloaded, Unavailable
from monitor.events import Cause, Refusal, Role
from monitor.inputs.messages.absences import Absences
from monitor.inputs.messages.exports import Exported, ExportReader
from monitor.inputs.messages.otlp import Encoding
from monitor.inputs.messages.traced import TracedCalls
from monitor.inputs.messages.traced_pairs import ChoicePairs
from monitor.service.messages import Inlet
from monitor.service.repeating import repeat
from monitor.service.sending import decoded, stand_ins
from monitor.web import otlp
from monitor.web.access import Access
from monitor.web.ingest_body import BodyReader, BodyRefused

log = structlog.get_logger()

_CAUSES_SHOWN = 3
#: A cause of refusal is logged at most once in this many seconds.
_LOG_EVERY = 60


class OtlpReceiver:
    """The two routes. Exports are decoded one at a time, in a thread, so that batches go on."""

    def __init__(
        self,
        inputs: InputSettings,
        inlet: Inlet,
        calls: TracedCalls,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._reader = ExportReader(inputs, calls, pairs=ChoicePairs(clock))
        self._inlet, self._advice, self._clock = inlet, calls.advice, clock
        #: Replies that have stopped waiting, until they are durable.
        self._released: Exported | None = None
        #: Why they can't be published. No more replies may begin to wait meanwhile.
        self._outage: str | None = None
        self._turn, self._bodies = asyncio.Lock(), BodyReader()
        self._logged: dict[Cause, float] = {}

    def routes(self, access: Access) -> list[web.RouteDef]:
        return [
            web.post(f"/v1/{signal}", access.guard(partial(self._post, signal)))
            for signal in get_args(otlp.SignalName)
        ]

    async def run(self) -> None:
        await repeat(self.release, every=1)

    async def release(self, complete: bool = False) -> None:
        """Publish the replies whose spans haven't come. If `complete`, no more requests will."""
        try:
            await self._publish_released()
            async with self._turn:
                self._released = await asyncio.to_thread(self._reader.overdue, complete)
            await self._publish_released()
        except Unavailable as error:
            self._outage = str(error)

    async def _publish_released(self) -> None:
        if self._released:
            self._log(await self._publish(self._released))
        self._released = self._outage = None

    async def _post(self, signal: otlp.SignalName, request: web.Request) -> web.Response:
        if (encoding := otlp.encoding_of(request)) is None:
            return otlp.failure(request, 415, f"Send {otlp.PROTOBUF} or {otlp.JSON}.")
        try:
            async with self._bodies.reading(request) as body:
                refusals = await self._take(body, encoding)
        except BodyRefused as error:
            if not error.is_temporary:
                self._log([Refusal("limit" if error.status == 413 else "format", str(error))])
            return otlp.failure(request, error.status, str(error), error.headers)
        except Refusal as refusal:
            self._log([refusal])
            return otlp.failure(request, 413 if refusal.cause == "limit" else 400, refusal.detail)
        self._log(refusals)
        causes = [f"Refused: {refusal.detail}." for refusal in refusals[:_CAUSES_SHOWN]]
        message = " ".join((causes + self._advice.standing())[:_CAUSES_SHOWN])
        return otlp.success(request, signal, len(refusals), message)

    async def _take(self, body: bytes, encoding: Encoding) -> list[Refusal]:
        """Return the refusals once the rest is durable."""
        if self._outage is not None:
            raise Overloaded(f"earlier replies are waiting to be written ({self._outage})")
        async with self._turn:
            exported = await asyncio.to_thread(self._decode, body, encoding)
        return await self._publish(exported)

    async def _publish(self, exported: Exported) -> list[Refusal]:
        refusals = list(exported.refusals)
        for role in get_args(Role):
            if events := getattr(exported, role):
                too_large = await self._inlet.append(role, decoded(events))
                refusals += [Refusal("limit", "too large for the topic")] * len(too_large)
        if refusals:
            await self._inlet.append("predictions", stand_ins(refusals))
        return refusals

    def _decode(self, body: bytes, encoding: Encoding) -> Exported:
        absences = Absences(self._reader.source)
        exported = self._reader.read(body, {}, absences, encoding)
        # The consumer sees only decoded events, and so can't notice these.
        for absent in absences.fields():
            self._advice.path(absent.field, absent.path, found=False)
        for (field, path), searched in absences.found().items():
            if searched:
                self._advice.path(field, path, found=True)
        return exported

    def _log(self, refusals: list[Refusal]) -> None:
        """Few exporters show a reply to anyone."""
        now = self._clock()
        for refusal in refusals:
            if now - self._logged.get(refusal.cause, -math.inf) >= _LOG_EVERY:
                self._logged[refusal.cause] = now
                log.warning("OTLP data was refused", cause=refusal.cause, detail=refusal.detail)


async def log_advice(calls: TracedCalls) -> None:
    """Say once what OTLP exports lack, whether they come by HTTP or on a topic."""
    while True:
        await asyncio.sleep(1)
        for sentence in calls.advice.new():
            log.warning("OpenTelemetry data is incomplete", cause=sentence)
