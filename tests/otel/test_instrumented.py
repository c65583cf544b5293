"""The real SDK, its OTLP exporter and the official OpenAI instrumentation, against `monitor serve`.

The API is a stub that answers with the prompt. Nothing of the monitor is in the client.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation._semconv import _OpenTelemetrySemanticConventionStability
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.otel.support import CAPTURE, REPLY
from tests.services import wait_for
from tests.services.serving import Serve

NUMBERS = count(1000)


class Api(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = {"id": f"chatcmpl-{next(NUMBERS)}", "model": f"{asked['model']}-0718", "created": 1}
        if "input" in asked:
            return self.answer(200, reply | {"data": [{"index": 0, "embedding": [0.5]}]})
        prompt = asked["messages"][0]["content"]
        if prompt == "fail":
            return self.answer(400, {"error": {"message": "No."}})
        if asked.get("stream"):
            parts = (prompt[:9], None), (prompt[9:], "stop")
            deltas = ({"index": 0, "delta": {"content": t}, "finish_reason": r} for t, r in parts)
            events = (f"data: {json.dumps(reply | {'choices': [delta]})}\n\n" for delta in deltas)
            return self.answer(200, "".join(events) + "data: [DONE]\n\n", "text/event-stream")
        choices = [
            {"index": i, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
            for i, text in enumerate(prompt.split("|"))
        ]
        return self.answer(200, reply | {"choices": choices})

    def answer(self, status, body, content_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def api():
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@contextmanager
def application(name, capture, api, url):
    """Gives a traced client and a logger. The logs are flushed before the spans, as is usual."""
    # Imported here, since every process that collects the tests would otherwise pay for them.
    import openai
    from opentelemetry.instrumentation import openai_v2

    resource = Resource.create({"service.name": name})
    traces, logs = TracerProvider(resource=resource), LoggerProvider(resource=resource)
    traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    zipped = OTLPLogExporter(f"{url}/v1/logs", compression=Compression.Gzip)
    logs.add_log_record_processor(BatchLogRecordProcessor(zipped))
    instrumentor = openai_v2.OpenAIInstrumentor()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(CAPTURE, capture)
        newer = capture not in ("true", "false")
        patch.setenv("OTEL_SEMCONV_STABILITY_OPT_IN", "gen_ai_latest_experimental" * newer)
        # That variable is otherwise read only once in a process.
        patch.setattr(_OpenTelemetrySemanticConventionStability, "_initialized", False)
        instrumentor.instrument(tracer_provider=traces, logger_provider=logs)
        try:
            with openai.OpenAI(base_url=api, api_key="none", max_retries=0) as client:
                yield client, logs.get_logger("grader")
        finally:
            instrumentor.uninstrument()
            logs.shutdown()
            traces.shutdown()


def work(client, logger, model):
    """Three predictions, of which two are graded, among calls that are none."""

    def ask(prompt, **options):
        messages = [{"role": "user", "content": prompt}]
        return client.chat.completions.create(model=model, messages=messages, **options)

    def grade(reply, name, label):
        attributes = {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.label": label}
        attributes["gen_ai.response.id"] = reply.id
        logger.emit(event_name="gen_ai.evaluation.result", attributes=attributes)

    stated, voted = ask(REPLY), ask("A|B|A|A", n=4)
    assert len(list(ask("Answer: Rome\nConfidence: 60%", stream=True))) == 2
    client.embeddings.create(model="embedder", input="text")
    with pytest.raises(Exception, match="Error code: 400"):
        ask("fail")
    grade(stated, "correctness", "correct")
    grade(voted, "correctness", "incorrect")
    grade(voted, "relevance", "pass")


def test_an_instrumented_client_shows_up_on_the_page_in_every_mode(tmp_path, api):
    on, off = ("span_only", "event_only", "span_and_event", "true"), ("no_content", "false")
    with Serve(tmp_path, worker__evaluate_every=1) as serve:
        for capture in (*off, *on):
            with application(f"app-{capture}", capture, api, f"http://{serve.address}") as (
                client,
                logger,
            ):
                work(client, logger, f"gpt-{capture}")

        def graded():
            status, text = serve.get("/v1/report")
            report = json.loads(text) if status == 200 else {"models": {}}
            return sum(m["labelled"] for m in report["models"].values()) >= 2 * len(on) and report

        report = wait_for(graded, "the labels to be counted", timeout=30)
        figures = {
            name: (m["predictions"], m["labelled"], m["accuracy"], round(m["mean_confidence"], 3))
            for name, m in report["models"].items()
        }
        names = [f"gpt-{capture}" for capture in on]
        assert figures == dict.fromkeys(names, (3, 2, 0.5, 0.75))
        assert (report["events"]["conflicts"], report["events"]["rejected"]) == (0, 0)
        wait_for(lambda: all(n in serve.get("/")[1] for n in names), "the page to show them")

        wait_for(lambda: serve.log.count(CAPTURE) >= len(off), "the warnings of content capture")
        warned = [c for c in (*off, *on) for line in serve.log.splitlines() if f"app-{c}'" in line]
        assert warned == list(off)
