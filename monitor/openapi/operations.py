"""What each route takes and answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from monitor.evaluation.selection import TypedFilters
from monitor.events import Label, Prediction
from monitor.inbox import bodies
from monitor.openapi import schemas
from monitor.outputs.report_schema import JsonReport
from monitor.web.ingest_body import MAX_BODY_BYTES, MAX_BODY_EVENTS
from monitor.web.paging import PageQuery

#: The type of a body, by its media type.
Content = Mapping[str, Any]

JSON, _LINES = "application/json", "application/x-ndjson"
_TEXT, _HTML = {"text/plain": str}, {"text/html": str}
_OTLP = {"application/x-protobuf": bytes, JSON: dict[str, Any]}


@dataclass(frozen=True)
class HttpRoute:
    method: str
    path: str
    name: str
    summary: str
    answer: Content
    body: Content = field(default_factory=dict)
    #: A type whose fields are the query's parameters.
    query: Any = None
    guarded: bool = True
    #: The statuses on success, and those on failure apart from the guard's, with their meanings.
    statuses: Mapping[int, str] = field(default_factory=lambda: {200: "OK"})
    failures: Mapping[int, str] = field(default_factory=dict)
    failure_content: Content = field(default_factory=lambda: {JSON: schemas.ErrorBody})


_BAD = {400: "The body or the query can't be used."}
_NOT_TAKEN = _BAD | {
    408: "The body stopped arriving.",
    413: f"The body is over {MAX_BODY_BYTES:,} bytes, or has over {MAX_BODY_EVENTS:,} events.",
    429: "The queue is full. Send the same events again after Retry-After.",
    503: "The disk is full, or Kafka is unavailable. It is safe to send the same events again.",
}
_NO_REPORT = _BAD | {404: "Nothing matches the filters.", 503: "There are no figures just now."}
_NO_INBOX = {404: "The inbox is off, or lacks this request.", 503: "The inbox can't be reached."}
_NOT_REVIEWED = {
    **_BAD,
    **_NO_INBOX,
    409: "Someone else has the request, or has reviewed it.",
    410: "The request has expired.",
    413: "The body is too large.",
}


def _events(role: str, summary: str, event: Any, answer: Any) -> HttpRoute:
    body = {JSON: event | list[event], _LINES: str}
    durable = {200: "The accepted events are durable."}
    return HttpRoute(
        "POST", f"/v1/{role}", f"post_{role}", summary, {JSON: answer}, body,
        statuses=durable, failures=_NOT_TAKEN,
    )  # fmt: skip


def _otlp(signal: str) -> HttpRoute:
    return HttpRoute(
        "POST", f"/v1/{signal}", f"export_{signal}", f"Send OpenTelemetry {signal}, as OTLP/HTTP",
        _OTLP, _OTLP, failures=_NOT_TAKEN | {415: "The Content-Type is not OTLP's."},
        failure_content=_OTLP,
    )  # fmt: skip


def _outputs(kind: str, page: Any) -> HttpRoute:
    return HttpRoute(
        "GET", f"/v1/{kind.replace(' ', '-')}", f"list_{kind.replace(' ', '_')}",
        f"Read the latest {kind}. Only `monitor serve` has this; workers have a topic",
        {JSON: page}, query=PageQuery, failures=_BAD,
    )  # fmt: skip


def _on_review(path: str, name: str, summary: str, body: Any, answer: Any) -> HttpRoute:
    return HttpRoute(
        "POST", path, name, summary, {JSON: answer}, {JSON: body}, failures=_NOT_REVIEWED
    )


def _open(path: str, name: str, summary: str, answer: Content, **failures: Any) -> HttpRoute:
    return HttpRoute("GET", path, name, summary, answer, guarded=False, **failures)


_REVIEW = "/v1/reviews/{event_id}"

# fmt: off
OPERATIONS = (
    _events("predictions", "Send predictions, and get a decision on each", Prediction,
            schemas.PredictionsAnswer),
    _events("labels", "Send labels", Label, schemas.LabelsAnswer),
    _otlp("traces"),
    _otlp("logs"),

    _open("/v1/report", "get_report", "Get the report as JSON", {JSON: JsonReport},
          query=TypedFilters, failures=_NO_REPORT),
    _open("/", "show_report", "Show the report as a page", _HTML,
          query=TypedFilters, failures=_NO_REPORT, failure_content=_HTML),
    _outputs("alerts", schemas.AlertsPage),
    _outputs("escalations", schemas.EscalationsPage),
    _outputs("dead letters", schemas.DeadLettersPage),

    HttpRoute("GET", "/review", "show_inbox", "Show the inbox", _HTML, failures=_NO_INBOX),
    HttpRoute("GET", "/v1/reviews", "list_reviews",
              "List the open escalations, in the order in which they should be seen",
              {JSON: schemas.ReviewList}, query=bodies.ListQuery, failures=_BAD | _NO_INBOX),
    HttpRoute("POST", _REVIEW, "judge_review", "Close a review, and publish its verdict as a label",
              {JSON: schemas.ReviewOutcome}, {JSON: bodies.VerdictBody},
              statuses={200: "The label is durable.", 202: "The label will follow."},
              failures=_NOT_REVIEWED | {422: "The verdict doesn't fit the request."}),
    _on_review("/v1/leases", "lease_next_review", "Lease the next request to a reviewer",
               bodies.LeaseBody, schemas.LeasedReview),
    _on_review(f"{_REVIEW}/lease", "lease_review", "Take or renew the lease on a request",
               bodies.ReviewerBody, schemas.LeasedReview),
    _on_review(f"{_REVIEW}/skip", "skip_review", "Give a leased request back",
               bodies.ReviewerBody, schemas.ReviewOutcome),
    _on_review(f"{_REVIEW}/undo", "undo_review", "Take a verdict back",
               bodies.ReviewerBody, schemas.LeasedReview),
    HttpRoute("GET", "/v1/verdicts/{id}", "get_verdict", "Get what has become of a request",
              {JSON: schemas.ReviewOutcome}, failures=_NO_INBOX,
              failure_content={JSON: schemas.NoOutcome}),
    HttpRoute("GET", "/v1/verdicts", "export_verdicts", "Export the reviewed requests",
              {_LINES: str, "text/csv": str}, query=bodies.ExportQuery, failures=_BAD | _NO_INBOX),

    _open("/policy", "get_policy", "Get the routing policy", {JSON: dict[str, Any]}),
    _open("/metrics", "get_metrics", "Get the Prometheus metrics", _TEXT),
    _open("/healthz", "check_health", "Ask whether counting makes progress", _TEXT,
          failures={503: "A partition has stalled."}, failure_content=_TEXT),
    _open("/readyz", "check_readiness", "Ask whether events can be counted", _TEXT,
          failures={503: "The body has the cause."}, failure_content=_TEXT),
    _open("/openapi.json", "get_openapi", "Get this description", {JSON: dict[str, Any]}),
    _open("/assets/{name}", "get_script", "Get a script of the report's page",
          {"text/javascript": str}, failures={404: "There is none."}, failure_content=_TEXT),
    HttpRoute("GET", "/login", "log_in", "Have a browser ask for the token", {},
              statuses={303: "It goes on to the report."}),
)
# fmt: on
