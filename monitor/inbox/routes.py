"""The inbox over HTTP."""

from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler

from monitor.errors import Unavailable
from monitor.events import MAX_NAME_LENGTH, seconds
from monitor.inbox import bodies, export, page, views
from monitor.inbox.bodies import from_body, from_query
from monitor.inbox.chores import Chores
from monitor.inbox.inbox import NOT_IN_INBOX, Inbox, Opinion, Reviewer
from monitor.inbox.review import Review
from monitor.inbox.verdicts import ReviewRefused
from monitor.web.access import Access
from monitor.web.server import failure

#: A list ends early once its escalations come to this many bytes.
MAX_LIST_BYTES = 8_000_000

#: Each route's method and path, and the method of `InboxRoutes` that serves it.
ROUTES = (
    ("GET", "/review", "page"),
    ("GET", "/v1/reviews", "list"),
    ("POST", "/v1/reviews/{event_id}", "judge"),
    ("POST", "/v1/reviews/{event_id}/lease", "lease"),
    ("POST", "/v1/reviews/{event_id}/skip", "skip"),
    ("POST", "/v1/reviews/{event_id}/undo", "undo"),
    ("POST", "/v1/leases", "lease_next"),
    ("GET", "/v1/verdicts", "export"),
    ("GET", "/v1/verdicts/{id:(?s:.+)}", "find"),
)

_PRIVATE = {"Cache-Control": "no-store"}


def routes(access: Access, served: "InboxRoutes | None") -> list[web.RouteDef]:
    """With no inbox, each route says how to turn it on."""
    return [
        web.route(method, path, access.guard(_answering(getattr(served, name)) if served else _off))
        for method, path, name in ROUTES
    ]


async def _off(request: web.Request) -> web.Response:
    return failure(404, "The inbox is off. To keep escalations for review, set inbox.enabled.")


def _answering(handler: Handler) -> Handler:
    async def answer(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except ReviewRefused as refusal:
            return failure(refusal.status, str(refusal), _PRIVATE)
        except Unavailable as error:
            return failure(503, f"The inbox can't be reached: {error}", {"Retry-After": "1"})

    return answer


class InboxRoutes:
    def __init__(self, inbox: Inbox, chores: Chores, access: Access) -> None:
        self._inbox, self._chores, self._access = inbox, chores, access

    async def page(self, request: web.Request) -> web.Response:
        text = page.render(self._named(request), self._inbox.settings.lease)
        return web.Response(text=text, content_type="text/html", headers=page.headers() | _PRIVATE)

    async def list(self, request: web.Request) -> web.Response:
        query, listed, size = from_query(bodies.ListQuery, request.query), [], 0
        async for review in self._inbox.open(query.queue, query.limit, query.offset):
            listed.append(views.listed(review, self._inbox.clock()))
            if (size := size + sum(len(a.event) for a in review.answers)) > MAX_LIST_BYTES:
                break
        return _json({"reviews": listed, "queues": await self._inbox.queues()})

    async def judge(self, request: web.Request) -> web.Response:
        body = await from_body(bodies.VerdictBody, request)
        opinion = Opinion(body.label, body.correct, body.note or None, body.replace, body.undoable)
        event_id = request.match_info["event_id"]
        review = await self._inbox.judge(event_id, self._reviewer(request, body), opinion)
        if review.unpublished and not review.draft:
            # The verdict is stored, so an outage here only delays its labels.
            with suppress(Unavailable):
                review = _still_judged(review, (await self._chores.do([review.id]))[review.id])
        waits = review.draft or review.unpublished
        return _json(views.outcome(review), 202 if waits else 200)

    async def lease_next(self, request: web.Request) -> web.Response:
        body = await from_body(bodies.LeaseBody, request)
        reviewer = self._reviewer(request, body)
        return await self._shown(
            await self._inbox.lease_next(reviewer, body.queue or None, set(body.skip))
        )

    async def lease(self, request: web.Request) -> web.Response:
        return await self._shown(await self._inbox.lease(*await self._target(request)))

    async def skip(self, request: web.Request) -> web.Response:
        return _json(views.outcome(await self._inbox.release(*await self._target(request))))

    async def undo(self, request: web.Request) -> web.Response:
        return await self._shown(await self._inbox.undo(*await self._target(request)))

    async def find(self, request: web.Request) -> web.Response:
        if review := await self._inbox.find(request.match_info["id"].strip()):
            return _json(views.outcome(review))
        # The status tells this 404 from a proxy's, and from that of an inbox that is off.
        return _json({"error": NOT_IN_INBOX, "status": "unknown"}, 404)

    async def export(self, request: web.Request) -> web.StreamResponse:
        query = from_query(bodies.ExportQuery, request.query)
        format = export.FORMATS[query.format]
        pages = self._inbox.reviewed(max(seconds(query.since), 0) if query.since else None)
        reviews = await anext(pages, None)
        saved_as = f'attachment; filename="reviews.{query.format}"'
        headers = {"Content-Type": format.content_type, "Content-Disposition": saved_as}
        response = web.StreamResponse(headers=headers | _PRIVATE)
        await response.prepare(request)
        try:
            await response.write(format.header.encode())
            while reviews is not None:
                await response.write(format.rows(map(views.example, reviews)).encode())
                reviews = await anext(pages, None)
        except (Unavailable, ConnectionError):
            # A download that is cut off fails, where one that was ended would pass for whole.
            if request.transport:
                request.transport.abort()
        return response

    async def _shown(self, review: Review | None) -> web.Response:
        shown = review and views.shown(review, self._inbox.clock())
        return _json({"review": shown, "queues": await self._inbox.queues()})

    async def _target(self, request: web.Request) -> tuple[str, Reviewer]:
        body = await from_body(bodies.ReviewerBody, request)
        return request.match_info["event_id"], self._reviewer(request, body)

    def _reviewer(self, request: web.Request, body: bodies.ReviewerBody) -> Reviewer:
        name = self._named(request) or body.reviewer or None
        return Reviewer(name, body.holder or name or "")

    def _named(self, request: web.Request) -> str | None:
        name = self._access.reviewer(request)
        return name and name.encode(errors="replace").decode()[:MAX_NAME_LENGTH]


def _still_judged(judged: Review, stored: Review | None) -> Review:
    """The stored review, unless a failover has lost the verdict that was just given."""
    given, kept = judged.verdict, stored and stored.verdict
    if not (stored and kept) or (given and kept.time < given.time):
        raise ReviewRefused(503, "Redis failed over, and lost this verdict. Give it again.")
    return stored


def _json(document: views.Json, status: int = 200) -> web.Response:
    return web.json_response(document, status=status, headers=_PRIVATE)
