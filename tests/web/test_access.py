"""Who is let through to the routes that take or show requests."""

import asyncio
from base64 import b64encode

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from monitor.config.connections import HttpSettings
from monitor.web.access import Access

OPEN = {"host": "0.0.0.0"}
TOKEN = OPEN | {"token": "s3cret"}
PROXY = OPEN | {"identity_header": "X-User", "public_url": "https://monitor.example.com/ml"}
BEARER = {"Authorization": "Bearer s3cret"}
ADA = {"X-User": "ada", "Host": "monitor.example.com"}


def basic(login):
    return {"Authorization": f"Basic {b64encode(login).decode()}"}


def request(method, headers, path="/v1/labels"):
    return make_mocked_request(method, path, {"Host": "127.0.0.1:6066"} | headers)


async def ok(request):
    return web.Response()


@pytest.mark.parametrize(
    ("settings", "headers", "status"),
    [
        ({}, {}, 200),
        ({}, {"Host": "localhost:6066"}, 200),
        ({"host": "::1"}, {"Host": "[::1]:6066"}, 200),
        ({}, {"Host": "other.example:6066"}, 403),
        ({}, {"Host": "127.0.0.1.other.example"}, 403),
        ({}, {"Host": "[::1"}, 403),
        ({}, {"X-Forwarded-For": "192.0.2.7"}, 403),
        ({}, {"X-User": "ada", "Host": "other.example"}, 403),
        (OPEN, {}, 403),
        (OPEN, {"Authorization": "Bearer "}, 403),
        (TOKEN, BEARER | {"Host": "monitor.svc"}, 200),
        (TOKEN, basic(b"ada:s3cret"), 200),
        (TOKEN, {}, 401),
        (TOKEN, {"Authorization": "Bearer s3cre"}, 401),
        (TOKEN, {"Authorization": "Bearer s3crét"}, 401),
        (TOKEN, {"Authorization": "s3cret"}, 401),
        (TOKEN, basic(b"s3cret:"), 401),
        (TOKEN, basic(b"\xff"), 401),
        ({"token": "s3cret"}, {}, 401),
        ({"token": "s3cret\n"}, BEARER, 200),
        (PROXY, ADA, 200),
        (PROXY, ADA | {"X-User": " "}, 403),
        (PROXY, ADA | {"Host": "other.example"}, 403),
        (PROXY | TOKEN, BEARER, 200),
    ],
)
def test_a_caller_is_local_has_the_token_or_is_named_by_the_proxy(settings, headers, status):
    access = Access(HttpSettings(**settings))

    assert asyncio.run(access.guard(ok)(request("POST", headers))).status == status
    assert access.sees_requests(request("GET", headers)) == (status == 200)


@pytest.mark.parametrize(
    ("settings", "headers", "status"),
    [
        ({}, {"Origin": "http://127.0.0.1:6066"}, 200),
        ({}, {"Sec-Fetch-Site": "same-origin"}, 200),
        ({}, {"Origin": "http://127.0.0.1:8000"}, 403),
        ({}, {"Origin": "null"}, 403),
        ({}, {"Sec-Fetch-Site": "same-site"}, 403),
        (TOKEN, basic(b":s3cret") | {"Sec-Fetch-Site": "cross-site"}, 403),
        (PROXY, ADA | {"Origin": "https://monitor.example.com"}, 200),
        (PROXY, ADA | {"Origin": "https://other.example"}, 403),
    ],
)
def test_another_sites_page_may_link_here_but_not_post(settings, headers, status):
    guarded = Access(HttpSettings(**settings)).guard(ok)

    assert asyncio.run(guarded(request("POST", headers))).status == status
    assert asyncio.run(guarded(request("GET", headers))).status == 200


def test_a_server_with_no_way_in_says_why():
    access = Access(HttpSettings(**OPEN))
    refusal = asyncio.run(access.guard(ok)(request("POST", {})))

    assert "http.host is 0.0.0.0" in access.shut and access.shut in refusal.text
    assert [Access(HttpSettings(**each)).shut for each in ({}, TOKEN, PROXY)] == [None] * 3


def test_logging_in_leads_back_to_the_same_view():
    with pytest.raises(web.HTTPSeeOther) as moved:
        asyncio.run(Access(HttpSettings()).login(request("GET", {}, "/login?model=a%26b")))

    assert moved.value.location == "./?model=a%26b"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"identity_header": "X-User"}, "needs public_url"),
        ({"public_url": "monitor.example.com"}, "must be like https://"),
        ({"public_url": "https://ada:pw@monitor.example.com"}, "no login"),
        ({"token": ""}, "at least 1"),
        ({"token": " \n"}, "at least 1"),
    ],
)
def test_settings_that_would_guard_nothing_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        HttpSettings(**settings)
