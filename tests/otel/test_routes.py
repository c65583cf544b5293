"""The replies of `POST /v1/traces` and `/v1/logs`, and what they publish."""

import asyncio
import gzip
import json
from itertools import permutations

import pytest
from aiohttp import ClientSession
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from structlog.testing import capture_logs

from monitor.config import Settings
from monitor.errors import Overloaded
from monitor.inputs.messages.decoder import Decoder
from monitor.inputs.messages.exports import ExportReader
from monitor.inputs.messages.traced import TracedCalls
from monitor.inputs.messages.traced_advice import PATIENCE_SECONDS, TraceAdvice
from monitor.inputs.messages.traced_pairs import WAIT_SECONDS, ChoicePairs
from monitor.kafka.connection import KafkaUnavailable
from monitor.service.otlp import OtlpReceiver
from monitor.web import server
from monitor.web.access import Access
from monitor.web.ingest_body import MAX_BODY_BYTES
from monitor.web.otlp import JSON, PROTOBUF
from tests.otel.support import (
    CAPTURE,
    REPLY,
    as_json,
    as_protobuf,
    choice,
    evaluation,
    export,
    span,
    span_id,
)

GOOD = as_protobuf(export(span(1, REPLY, more={"gen_ai.input.messages": "a secret prompt"})))


class Endpoint:
    """The routes, on an inlet that decodes what it is given as the consumer would."""

    def __init__(self, http=None, **inputs):
        self.settings = Settings(inputs=inputs, http={"port": 0, **(http or {})})
        self.now, self.failure, self.calls = 0.0, None, TracedCalls()
        self.calls.advice = TraceAdvice(lambda: self.now)
        self.events, self.stored = [], b""
        self.receiver = OtlpReceiver(self.settings.inputs, self, self.calls, lambda: self.now)

    async def append(self, role, messages):
        if self.failure:
            raise self.failure
        values, headers = [m.value for m in messages], [m.headers for m in messages]
        decoder, places = Decoder(self.settings.inputs, role), range(len(values))
        self.events += getattr(decoder.decode(values, places, places, headers), role).events
        self.stored += b"".join(values)
        return []

    def send(self, *records):
        signal = "traces" if isinstance(records[0], Span) else "logs"
        return self.post(as_protobuf(export(*records)), signal=signal)[0]

    def wait(self, seconds):
        self.now += seconds
        asyncio.run(self.receiver.release())

    def post(self, body, content_type=PROTOBUF, signal="traces", **headers):
        async def exchange():
            routes = self.receiver.routes(Access(self.settings.http))
            async with server.serve(self.settings.http, routes) as port, ClientSession() as client:
                url = f"http://127.0.0.1:{port}/v1/{signal}"
                sent = {name.replace("_", "-"): text for name, text in headers.items()}
                sent["Content-Type"] = content_type
                async with client.post(url, data=body, headers=sent) as reply:
                    return reply.status, reply.headers, await reply.read()

        return asyncio.run(exchange())


@pytest.mark.parametrize(
    "inputs",
    [
        {},
        {"format": "otel"},
        {"format": "openai", "fields": {"id": "meta.id"}, "constants": {"model": "other"}},
        {"confidence_scale": 100},
    ],
)
def test_exports_are_taken_whatever_the_topics_format_is(inputs):
    endpoint = Endpoint(**inputs)
    status, headers, body = endpoint.post(gzip.compress(GOOD), Content_Encoding="gzip")
    assert (status, headers["Content-Type"], body) == (200, PROTOBUF, b"")
    graded = as_json(export(evaluation(1)))
    status, headers, body = endpoint.post(graded, f"{JSON}; charset=utf-8", "logs")
    assert (status, headers["Content-Type"], body) == (200, JSON, b"{}")
    prediction, label = endpoint.events
    assert [prediction[key] for key in ("id", "model", "confidence")] == ["resp-1", "gpt", 0.9]
    assert (label["id"], label["correct"]) == ("resp-1", True)
    assert b"secret" not in endpoint.stored


def test_a_span_and_its_choices_are_one_prediction_in_any_order():
    voted = span(1, more={"gen_ai.request.choice.count": 2, "app.lang": "de"})
    for records in permutations([voted, choice(1, "A"), choice(1, "B", index=1)]):
        endpoint = Endpoint(fields={"tags": {"lang": 'attributes."app.lang"'}})
        for record in records:
            endpoint.send(record)
        endpoint.wait(WAIT_SECONDS)
        (event,) = endpoint.events
        read = [event[key] for key in ("id", "model", "votes", "tags")]
        assert read == ["resp-1", "gpt", ["A", "B"], {"lang": "de"}]
        assert endpoint.calls.advice.new() == []


def test_a_choice_is_not_lost_when_its_span_has_to_be_sent_again():
    endpoint = Endpoint()
    endpoint.send(choice(1, REPLY))
    endpoint.failure = Overloaded("for now")
    assert endpoint.send(span(1)) == 429
    endpoint.failure = None
    endpoint.wait(3 * WAIT_SECONDS)
    endpoint.send(span(1))
    assert [event["id"] for event in endpoint.events] == ["resp-1"]


def test_a_choice_whose_span_is_late_counts_once_under_its_service():
    endpoint = Endpoint()
    endpoint.send(choice(1, REPLY), choice(2, REPLY))
    endpoint.send(span(2, REPLY))
    endpoint.failure = KafkaUnavailable("for now")
    endpoint.wait(WAIT_SECONDS)
    endpoint.failure = None
    endpoint.wait(PATIENCE_SECONDS)
    endpoint.send(span(1))
    endpoint.wait(WAIT_SECONDS)
    read = [(event["id"], event["model"]) for event in endpoint.events]
    assert read == [("resp-2", "gpt"), (span_id(1), "shop")]
    (said,) = endpoint.calls.advice.new()
    assert "without their spans" in said


def test_a_bad_record_is_a_partial_success_and_is_logged():
    endpoint = Endpoint()
    mixed = export(span(1, REPLY), span(2, more={"gen_ai.output.messages": "["}))
    with capture_logs() as logged:
        status, _, body = endpoint.post(as_protobuf(mixed))
    partial = ExportTraceServiceResponse.FromString(body).partial_success
    assert (status, partial.rejected_spans, len(endpoint.events)) == (200, 1, 1)
    assert logged[0]["detail"] in partial.error_message
    _, _, body = endpoint.post(as_json(export(evaluation(1, label="so-so"))), JSON, "logs")
    assert json.loads(body)["partialSuccess"]["rejectedLogRecords"] == "1"


def test_what_is_lacking_is_a_warning_that_rejects_nothing():
    tags = {"region": 'resource."cloud.region"', "lang": 'attributes."app.lang"'}
    endpoint = Endpoint(fields={"tags": tags})
    endpoint.post(GOOD)
    assert endpoint.events[0]["tags"] == {"region": "eu"}
    silent = as_protobuf(export(span(2), service="quiet"))
    assert endpoint.post(silent)[2] == b""
    endpoint.now += PATIENCE_SECONDS
    partial = ExportTraceServiceResponse.FromString(endpoint.post(silent)[2]).partial_success
    assert partial.rejected_spans == 0
    said = [word in partial.error_message for word in (CAPTURE, "app.lang", "cloud.region")]
    assert said == [True, True, False]


@pytest.mark.parametrize(("failure", "status"), [(Overloaded, 429), (KafkaUnavailable, 503)])
def test_an_exporter_is_told_to_retry_and_then_loses_nothing(failure, status):
    endpoint = Endpoint()
    endpoint.failure = failure("for now")
    answered, headers, body = endpoint.post(GOOD)
    assert (answered, headers["Retry-After"]) == (status, "1")
    assert "for now" in Status.FromString(body).message
    endpoint.failure = None
    assert (endpoint.post(GOOD)[0], len(endpoint.events)) == (200, 1)


def test_what_can_never_be_read_is_not_to_be_retried():
    endpoint = Endpoint()
    status, _, body = endpoint.post(GOOD[:-5])
    assert status == 400 and "protobuf" in Status.FromString(body).message
    status, _, body = endpoint.post(GOOD, JSON)
    assert status == 400 and "JSON" in json.loads(body)["message"]
    assert endpoint.post(GOOD, Content_Encoding="gzip")[0] == 400
    assert endpoint.post(GOOD, "text/plain")[0] == 415
    bomb = gzip.compress(bytes(MAX_BODY_BYTES + 1), 1)
    assert endpoint.post(bomb, Content_Encoding="gzip")[0] == 413
    assert (endpoint.post(b"")[0], endpoint.events) == (200, [])


def test_the_routes_are_guarded():
    endpoint = Endpoint(http={"token": "a-long-enough-secret-token"})
    assert [endpoint.post(GOOD, signal=signal)[0] for signal in ("traces", "logs")] == [401, 401]
    assert endpoint.post(GOOD, Authorization="Bearer a-long-enough-secret-token")[0] == 200


def test_no_more_replies_are_taken_into_memory_while_earlier_ones_cannot_be_published():
    endpoint = Endpoint()

    def take(number):
        body = as_protobuf(export(choice(number, REPLY)))
        return asyncio.run(endpoint.receiver._take(body, "protobuf"))

    take(1)
    endpoint.failure = KafkaUnavailable("no answer")
    endpoint.wait(WAIT_SECONDS)
    with pytest.raises(Overloaded, match="no answer"):
        take(2)
    endpoint.failure = None
    endpoint.wait(1)
    take(2)
    endpoint.wait(WAIT_SECONDS)
    assert [event["id"] for event in endpoint.events] == [span_id(1), span_id(2)]


def test_long_choices_stop_waiting_sooner_than_short_ones():
    def released(text):
        reader = ExportReader(Settings().inputs, TracedCalls(), pairs=ChoicePairs(kept=25_000))
        reader.read(as_protobuf(export(*(choice(n, text) for n in (1, 2, 3)))), {})
        return [event["id"] for event in reader.overdue().predictions]

    assert released(REPLY) == []
    assert released(REPLY + " " * 10_000) == [span_id(1)]
