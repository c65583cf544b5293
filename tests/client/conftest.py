"""The real routes, on a thread, before an inlet that only keeps what it is given."""

import asyncio
import json
import threading
import time

import pytest
from aiohttp import web

from monitor.client import Client
from monitor.config import Settings
from monitor.routing.policy import Policy
from monitor.service.ingest import Ingest
from monitor.web.access import Access


class Door:
    """While `status` is set it answers every request with that. While not `awake` it hangs."""

    def __init__(self):
        self.messages = {"predictions": [], "labels": []}
        self.status, self.awake, self.clients = None, True, []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def open(self, **settings):
        self.policy = Policy(Settings(**settings))
        self.url = self._run(self._listen(self.policy.settings))
        return self

    def client(self, *token, **options):
        self.clients.append(Client(self.url, *token, **{"wait": 20} | options))
        return self.clients[-1]

    def events(self, role="predictions"):
        return [json.loads(message) for message in self.messages[role]]

    async def append(self, role, messages):
        self.messages[role] += [message.value for message in messages]
        return []

    def close(self):
        self.awake = True
        for client in self.clients:
            client.close(0)
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, job):
        return asyncio.run_coroutine_threadsafe(job, self._loop).result(20)

    async def _listen(self, settings):
        @web.middleware
        async def outage(request, handler):
            while not self.awake:
                await asyncio.sleep(0.01)
            if self.status:
                return web.json_response({"message": "Try elsewhere."}, status=self.status)
            return await handler(request)

        async def policy(request):
            return web.json_response(self.policy.to_json())

        app = web.Application(middlewares=[outage])
        ingest = Ingest(settings, self, lambda: self.policy, time.time)
        app.add_routes([web.get("/policy", policy), *ingest.routes(Access(settings.http))])
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"


@pytest.fixture
def door():
    door = Door()
    yield door
    door.close()
