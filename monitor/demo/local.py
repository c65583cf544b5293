"""`monitor demo`: `monitor serve` on a temporary folder, with simulated traffic that is sped up."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import structlog

from monitor.config import Settings
from monitor.config.base import MINUTE
from monitor.config.connections import HttpSettings
from monitor.config.notify import NotifySettings
from monitor.config.serve import ServeSettings
from monitor.demo.screen import Screen
from monitor.demo.simulation import LeftForTheUser, Reviewers, Simulation
from monitor.demo.traffic import Traffic
from monitor.drift import watcher
from monitor.errors import Fatal
from monitor.evaluation.snapshot import Snapshot
from monitor.serve.assembly import LocalService, assemble
from monitor.service.service import Service
from monitor.web.server import address

#: In simulated seconds: the calm before the incident, the whole story, and one frame of it.
CALM = 12 * MINUTE
STORY = 36 * MINUTE
_FRAME = 20
_LONGEST_FRAME = 2 * MINUTE
#: In real seconds: one frame once the story is over, and how often the page reloads.
_SLOW_FRAME = 2
_PAGE_REFRESH = 3


async def run(settings: Settings, seed: int, speed: float, keep_going: bool) -> None:
    # The story is set just in the past, so that it ends at about the real time.
    start = int(time.time() - STORY + STORY / speed) // MINUTE * MINUTE
    traffic, screen = Traffic(seed, start, start + CALM), Screen()
    simulation = Simulation(traffic, start)
    story = _Story(simulation, traffic, screen, speed, keep_going)
    # The screen tells of alerts, and log lines would break it up.
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(
            TemporaryDirectory(prefix="monitor-demo-", ignore_cleanup_errors=True)
        )
        # Its incident must page nobody.
        settings = settings.replace(serve=ServeSettings(data=Path(folder)), notify=NotifySettings())
        reviewers = partial(Reviewers, traffic)
        local = await assemble(settings, stack, simulation.now, linger=0, tap=reviewers)
        if intake := local.service.processor.reviews:
            local.service.processor.reviews = LeftForTheUser(intake)
        screen.open(await _listen(stack, local.service, settings.http, screen), speed, start)
        await local.run(story.run(local))


class _Story:
    """Moves the simulated clock, and has the upkeep done after each frame."""

    def __init__(
        self, simulation: Simulation, traffic: Traffic, screen: Screen, speed: float, go_on: bool
    ) -> None:
        self._simulation, self._traffic, self._screen = simulation, traffic, screen
        self._speed, self._go_on = speed, go_on

    async def run(self, local: LocalService) -> None:
        simulation, screen = self._simulation, self._screen
        start = simulation.now()
        with screen.live:
            async for elapsed in _frames(self._speed):
                snapshot = await self._show(local, start + elapsed, f"{elapsed / STORY:.0%}")
            if self._go_on:
                screen.tell(snapshot.time, "Going on in real time, until Ctrl-C.")
            while self._go_on:
                await asyncio.sleep(_SLOW_FRAME)
                until = min(time.time(), simulation.now() + _LONGEST_FRAME)
                await self._show(local, until, "live")
        screen.close(snapshot)

    async def _show(self, local: LocalService, until: float, progress: str) -> Snapshot:
        service = local.service
        await self._simulation.advance(local.inputs, until)
        await service.upkeep.test_for_drift()
        publication = await service.upkeep.evaluate(_SLOW_FRAME, _PAGE_REFRESH)
        snapshot = publication.snapshot(service.processor.policy.settings)
        # The snapshot that is served quotes no request, and the screen shows the explanations.
        drift = await watcher.status(service.store, snapshot.settings, snapshot.time)
        self._screen.update(
            replace(snapshot, drift=drift), self._traffic.scene(snapshot.time), progress
        )
        return snapshot


async def _frames(speed: float) -> AsyncIterator[int]:
    """Simulated seconds into the story. A machine that falls behind takes longer frames."""
    began, elapsed = time.monotonic(), _FRAME
    yield elapsed
    while elapsed < STORY:
        await asyncio.sleep(began + (elapsed + _FRAME) / speed - time.monotonic())
        behind = int((time.monotonic() - began) * speed) - elapsed
        elapsed = min(elapsed + min(max(behind, _FRAME), _LONGEST_FRAME), STORY)
        yield elapsed


async def _listen(
    stack: AsyncExitStack, service: Service, wanted: HttpSettings, screen: Screen
) -> str:
    """Serve on the port that is wanted, or else on any. Returns the URL."""
    try:
        port = await stack.enter_async_context(service.listen(wanted))
    except Fatal:
        any_port = HttpSettings(host=wanted.host, port=0)
        port = await stack.enter_async_context(service.listen(any_port))
        screen.warn(f"Port {wanted.port} can't be used, so this is on {port}.")
    return address(wanted.host, port)
