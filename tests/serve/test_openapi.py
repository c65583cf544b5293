"""The OpenAPI description is valid, lists the routes that are served, and fits their answers."""

import copy
import json
import time

import pytest
from jsonschema import Draft202012Validator, ValidationError
from openapi_spec_validator import validate

from monitor.openapi.document import document
from monitor.openapi.route import route_names
from tests.drift import support as drift
from tests.serve.support import served, synchronous
from tests.support import stated

DESCRIPTION = document()


def check(path, method, status, answer):
    response = DESCRIPTION["paths"][path][method]["responses"][str(status)]
    schema = response["content"]["application/json"]["schema"]
    Draft202012Validator(schema | {"components": DESCRIPTION["components"]}).validate(answer)


def test_it_is_valid():
    validate(copy.deepcopy(DESCRIPTION))


@synchronous
async def test_it_lists_every_route_and_says_which_are_guarded(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.service.reports._FIRST_FIGURES", 0)
    listed = {
        (method.upper(), path): "security" in operation
        for path, methods in DESCRIPTION["paths"].items()
        for method, operation in methods.items()
    }
    async with served(tmp_path, http={"port": 0, "token": "secret"}) as monitor:
        assert route_names(monitor.local.service.routes) == listed.keys()
        assert await monitor.get("/openapi.json") == (200, json.loads(json.dumps(DESCRIPTION)))
        for (method, path), guarded in listed.items():
            async with monitor.session.request(
                method, path.format(id=1, event_id=1, name=1)
            ) as got:
                assert (got.status == 401) == guarded, path


@synchronous
async def test_answers_fit_their_schemas(tmp_path):
    async def call(path, body=None, status=200, **parameters):
        method, url = "get" if body is None else "post", path.format(**parameters)
        async with monitor.session.request(method, url, json=body) as response:
            answer = await response.json()
        assert response.status == status, answer
        check(path, method, status, answer)
        return answer

    async with served(tmp_path, time.time()) as monitor:
        local, upkeep = monitor.local, monitor.local.service.upkeep
        events = [stated(1, 0.1, answer="a"), stated(2), {"id": 3}, stated(4, 0.2)]
        decided = await call("/v1/predictions", events)
        await call("/v1/labels", [{"id": 2, "correct": True}, {}])
        await local.inputs.drained()
        await local.service.announce(drift.alerts(drift.labels([(6_000, 0), (2_000, 0.3)])))
        for kind in ("alerts", "escalations", "dead-letters"):
            assert (await call(f"/v1/{kind}"))[kind.replace("-", "_")]
        await upkeep.evaluate(5, 5)
        await call("/v1/report")
        assert len((await call("/v1/reviews"))["reviews"]) == 2
        who = {"reviewer": "Ada"}
        review = (await call("/v1/leases", who))["review"]
        own, path = {"event_id": review["event_id"]}, "/v1/reviews/{event_id}"
        await call(f"{path}/lease", who, **own)
        await call(f"{path}/skip", who, **own)
        await call(path, who | {"correct": True, "undoable": True}, 202, **own)
        await call(f"{path}/undo", who, **own)
        await call(path, {}, 400, **own)
        await call(path, who | {"correct": False}, **own)
        await call("/v1/verdicts/{id}", id=review["id"])
    del decided["decisions"][0]["hold"]
    with pytest.raises(ValidationError):
        check("/v1/predictions", "post", 200, decided)
