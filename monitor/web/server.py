"""Serves the routes that the service gives it."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from itertools import chain
from typing import NamedTuple

from aiohttp import web
from prometheus_client import CollectorRegistry, disable_created_metrics, generate_latest

from monitor.config.connections import HttpSettings
from monitor.errors import Fatal


class Page(NamedTuple):
    body: str | bytes
    content_type: str = "text/plain; charset=utf-8"
    status: int = 200


View = Callable[[], Awaitable[Page]]


def metrics_route(
    registry: CollectorRegistry, figures: Callable[[], Iterable[bytes]]
) -> web.RouteDef:
    """It sends the `figures` a piece at a time, so that a large scrape doesn't hold up the loop."""
    disable_created_metrics()  # type: ignore[no-untyped-call]

    async def text() -> AsyncIterator[bytes]:
        for piece in chain([generate_latest(registry)], figures()):
            yield piece
            await asyncio.sleep(0)

    async def handle(request: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=text(), headers=headers)

    return web.get("/metrics", handle)


def get(path: str, view: View) -> web.RouteDef:
    """An open route, whose answer doesn't depend on the request."""

    async def handle(request: web.Request) -> web.Response:
        return respond(await view())

    return web.get(path, handle)


def respond(page: Page) -> web.Response:
    body = page.body.encode() if isinstance(page.body, str) else page.body
    return web.Response(body=body, status=page.status, headers={"Content-Type": page.content_type})


def failure(status: int, cause: str, headers: Mapping[str, str] | None = None) -> web.Response:
    """How every route of the API says that it can't do what was asked."""
    return web.json_response({"error": cause}, status=status, headers=headers)


def address(host: str, port: int) -> str:
    """The URL of a server that listens there."""
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def serve(settings: HttpSettings, routes: Iterable[web.RouteDef]) -> AsyncIterator[int]:
    """Serve the routes, and yield the port. Raises `Fatal` if it can't be bound."""
    app = web.Application()
    app.add_routes(routes)
    app.on_response_prepare.append(_forbid_sniffing)
    # `BodyReader` decompresses, because aiohttp takes a body that is cut short for a whole one.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5, auto_decompress=False)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise Fatal(
                f"Cannot listen on {settings.host}:{settings.port}: {cause}. "
                "Check http.host and http.port."
            ) from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


async def _forbid_sniffing(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Content-Type-Options"] = "nosniff"
