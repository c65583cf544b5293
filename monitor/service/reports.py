"""`/` and `/v1/report`: any view of the figures, as a page or as JSON.

Any worker's evaluator makes a view for its own readers (`views.py`), within a `Ration`.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import fields, replace

from aiohttp import web

from monitor.config import Settings
from monitor.evaluation.selection import BadFilter, Selection, TypedFilters
from monitor.outputs.html.live import Live
from monitor.service import views
from monitor.service.channel import ChannelClosed
from monitor.service.health import Health
from monitor.service.rationing import Ration, TooBusy
from monitor.service.upkeep import Upkeep
from monitor.service.views import HTML, JSON, Wanted
from monitor.store import StoreUnavailable
from monitor.web import scripts
from monitor.web.access import Access
from monitor.web.server import Page, respond

_FILTERS = [field.name for field in fields(TypedFilters)]
#: A reader with no figures should try again after this many seconds.
_RETRY = 5
#: Just after the start, a reader waits up to this many seconds for the first figures.
_FIRST_FIGURES = 3.0
_MOST_NOTICES = 10


class Reports:
    """Use it on the main loop."""

    def __init__(
        self,
        settings: Settings,
        upkeep: Upkeep,
        health: Health,
        access: Access,
        clock: Callable[[], float],
        has_inbox: Callable[[], bool],
        incomplete: Callable[[], list[str]] = list,
    ) -> None:
        self._settings, self._upkeep, self._health = settings, upkeep, health
        self._access, self._clock = access, clock
        self._has_inbox, self._incomplete = has_inbox, incomplete
        # The whole report has a ration of its own, so that other views can't crowd it out.
        self._whole, self._narrowed = Ration[Page](), Ration[Page]()

    def routes(self) -> list[web.RouteDef]:
        async def as_page(request: web.Request) -> web.Response:
            return await self._answer(request, HTML)

        async def as_json(request: web.Request) -> web.Response:
            return await self._answer(request, JSON)

        return [web.get("/", as_page), web.get("/v1/report", as_json), scripts.route()]

    async def _answer(self, request: web.Request, content_type: str) -> web.Response:
        given = {name: request.query.get(name) or None for name in _FILTERS}
        blind = (*self._health.blind(), *self._upkeep.blind())
        sees = self._access.sees_requests(request)
        incomplete = tuple(self._incomplete()[:_MOST_NOTICES])
        wanted = Wanted(TypedFilters(**given), content_type, sees, blind, incomplete)
        try:
            for name in _FILTERS:
                if len(set(request.query.getall(name, []))) > 1:
                    raise BadFilter(f"{name} is given more than once")
            page = await self._view(wanted)
        except BadFilter as error:
            page = await self._apologise(wanted, 400, str(error))
        except TooBusy:
            page = await self._apologise(wanted, 503, "the monitor is too busy to make this view")
        except StoreUnavailable:
            page = await self._apologise(wanted, 503, "this view needs Redis, which is unavailable")
        except ChannelClosed:
            page = await self._apologise(wanted, 503, "the evaluator is being started again")
        response = respond(page)
        response.headers["Cache-Control"] = "no-store"
        if page.status == 503:
            response.headers["Retry-After"] = str(_RETRY)
        return response

    async def _view(self, wanted: Wanted) -> Page:
        whole = wanted.filters.parse(self._clock()) == Selection()
        deadline = time.monotonic() + _FIRST_FIGURES
        while self._upkeep.latest is None and not wanted.blind and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        if (latest := self._upkeep.latest) is None:
            return await self._apologise(wanted, 503, "the first evaluation is under way")
        reachable = self._health.is_up(StoreUnavailable.dependency)
        if not whole and not reachable:
            raise StoreUnavailable("The probe has found it down.")

        async def make() -> tuple[Page, float]:
            now, reads = self._clock(), not whole or (reachable and not self._upkeep.blind())
            # What was last published is better than nothing, though it has no timelines.
            as_published = whole and not (reads and wanted.sees_requests)
            source = latest.publication if as_published else (wanted.filters.parse(now), now)
            call = self._upkeep.evaluator.call
            return await call(views.make, wanted, self._live(wanted), source, reads)

        ration = self._whole if whole else self._narrowed
        return await ration.get(wanted, latest.generation, make)

    async def _apologise(self, wanted: Wanted, status: int, cause: str) -> Page:
        """This needs no evaluator, which may be what is wrong."""
        live = self._live(wanted)
        if status == 503:
            live = replace(live, refresh=min(live.refresh, _RETRY))
        return await asyncio.to_thread(views.apology, wanted, live, status, cause)

    def _live(self, wanted: Wanted) -> Live:
        latest = self._upkeep.latest
        return Live(
            refresh=latest.publication.refresh if latest else _RETRY,
            filters=wanted.filters,
            streams=latest.publication.streams if latest else (),
            sees_requests=wanted.sees_requests,
            login=self._settings.http.token is not None,
            inbox=self._has_inbox(),
        )
