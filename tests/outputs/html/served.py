"""The real service in a thread, on a memory store and a clock that follows its events."""

import asyncio
import json
import threading
from contextlib import AsyncExitStack
from urllib.error import HTTPError
from urllib.request import Request, urlopen
from zlib import crc32

from monitor.config import Settings
from monitor.config.base import HOUR
from monitor.service.messages import Fetched, Message, Partition
from monitor.service.metrics import Metrics
from monitor.service.service import Service
from monitor.store import MemoryStore
from tests.support import NOW

PARTITION = Partition("predictions", 0)


class _Nowhere:
    async def escalations(self, events):
        pass

    async def alerts(self, events):
        pass

    async def dead_letters(self, partition, letters):
        assert not letters


class Served:
    def __init__(self, **settings):
        """Nothing stalls, goes stale or renews itself, however slowly a test runs."""
        http = {"port": 0} | settings.pop("http", {})
        self.settings = Settings(**settings, http=http, worker={"stall_timeout": HOUR})
        self.now, self._offset = NOW, 0
        self._loop, self._stack = asyncio.new_event_loop(), AsyncExitStack()

    def __enter__(self):
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.run(self._open())
        return self

    def __exit__(self, *error):
        self.run(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _open(self):
        self.store = MemoryStore()
        self.service = Service(
            self.settings, None, _Nowhere(), self.store, Metrics(), lambda: self.now
        )
        self.service.health.assigned([PARTITION])
        await self.service.consumer.move(PARTITION, None, 0)
        port = await self._stack.enter_async_context(self.service.listen(self.settings.http))
        self.url = f"http://127.0.0.1:{port}/"

    def take(self, events):
        """Count predictions a minute at a time, then test for drift and publish."""
        minutes = {}
        for event in sorted(events, key=lambda event: event["time"]):
            minutes.setdefault(event["time"] // 60, []).append(event)
        for some in minutes.values():
            self.now, start = max(self.now, some[-1]["time"]), self._offset
            messages = [
                Message(json.dumps(event).encode(), at, event["time"] * 1000)
                for at, event in enumerate(some, start)
            ]
            self._offset += len(some)
            fetched = Fetched(PARTITION, start, self._offset, messages)
            self.run(self.service.consumer.consume("predictions", fetched))
        return self.publish()

    def publish(self):
        async def upkeep(upkeep):
            self.service.health.progressed(PARTITION)
            await upkeep.test_for_drift()
            await upkeep.evaluate(HOUR, HOUR)

        self.run(upkeep(self.service.upkeep))
        return self

    def get(self, path="", **headers):
        try:
            with urlopen(Request(self.url + path, headers=headers)) as response:
                return response.status, response.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()

    def report(self, query="", **headers):
        status, text = self.get(f"v1/report?{query}", **headers)
        assert status == 200, text
        return json.loads(text)


def traffic(model, minutes, right=lambda minute, id: id % 10 < 9, each=100, **fields):
    """Stated confidences of 0.9, `each` in every minute. Ids differ between streams."""
    name = f"req-{crc32(repr((model, fields)).encode()):08x}"
    return [
        {
            "id": f"{name}-{minute}-{id}",
            "model": model,
            "time": NOW + 60 * (minute + id / each),
            "confidence": 0.9,
            "correct": right(minute, id),
        }
        | fields
        for minute in minutes
        for id in range(each)
    ]


def falls(at, to):
    """For `traffic`: right 9 times in 10 before a minute, and `to` times from then on."""
    return lambda minute, id: id % 10 < (9 if minute < at else to)


def incident():
    """Twenty minutes. After twelve, `triage` breaks in segment de, and `beta` falls by less."""
    return [
        *traffic("alpha", range(20), each=50),
        *traffic("beta", range(20), falls(12, 7)),
        *traffic("triage", range(20), segment="en", version="v1", each=50),
        *traffic("triage", range(20), falls(12, 2), segment="de", version="v2", each=50),
    ]


def tagged_incident(value="de"):
    """After twelve minutes, `m` breaks on the third of its requests that has this `lang`."""
    return [
        event
        for lang, to in ((value, 2), ("en", 9), ("fr", 9))
        for event in traffic("m", range(18), falls(12, to), each=40, tags={"lang": lang})
    ]


QUICK = {"baseline": {"size": 400, "min_duration": 0}}
