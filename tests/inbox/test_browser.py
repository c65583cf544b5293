"""The page in headless Chromium, against real processes."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.inbox.support import pet, reviewed_in, unsure
from tests.outputs.html.support import HOSTILE
from tests.services import tool, wait_for
from tests.services.serving import Serve
from tests.services.stand_ins import Receiver

TOKEN = "open sesame"
expect.set_options(timeout=60_000)


HTTP = build_opener(ProxyHandler({}))


def call(server, path, body=None):
    data = None if body is None else json.dumps(body).encode()
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    with HTTP.open(
        Request(f"http://{server.address}{path}", data, headers), timeout=60
    ) as response:
        return json.load(response)


def send(server, queue, events, waiting):
    assert call(server, "/v1/predictions", events)["rejected"] == []
    wait_for(lambda: call(server, "/v1/reviews")["queues"].get(queue) == waiting, "the escalations")


def outcome(server, id):
    wait_for(lambda: call(server, f"/v1/verdicts/{id}")["status"] == "reviewed", "the verdict")
    return call(server, f"/v1/verdicts/{id}")


@pytest.fixture(scope="module")
def webhook():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="module")
def serve(tmp_path_factory, webhook):
    """Each test has a model and a queue of its own name."""
    names = ("shared", "keys", "phone", "leaving", "killed", "digits")
    settings = {f"models__{name}__routing__queue": name for name in names}
    settings |= {"http__token": TOKEN, "worker__evaluate_every": 1}
    settings |= {"inbox__undo_for": 1, "inbox__webhook": webhook.url}
    with Serve(tmp_path_factory.mktemp("serve"), **settings) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"))


@pytest.fixture
def visit(browser):
    """Opens the inbox in a browser of one reviewer's own. No page may complain or ask elsewhere."""
    contexts, complaints = [], []

    def visit(server, name, queue, **options):
        login = {"username": "anyone", "password": TOKEN}
        contexts.append(browser.new_context(http_credentials=login, **options))
        tab, home = contexts[-1].new_page(), f"http://{server.address}/"
        tab.set_default_timeout(60_000)
        tab.on("pageerror", lambda error: complaints.append(error.message))
        tab.on("console", lambda m: "Failed to load" in m.text or complaints.append(m.text))
        tab.on("request", lambda r: r.url.startswith(home) or complaints.append(r.url))
        tab.goto(f"{home}review?queue={queue}")
        tab.fill("#name", name)
        tab.keyboard.press("Enter")
        return tab

    yield visit
    for context in contexts:
        context.close()
    assert complaints == []


def shown(tab, other_than=None):
    """The id of the request that comes up next, or None if there is none."""
    review = "#review:visible" + (f":not([data-id='{other_than}'])" if other_than else "")
    return tab.wait_for_selector(f"{review}, #empty:visible").get_attribute("data-id")


def two_reviewers_clear_a_queue(visit, servers, report):
    """Two models escalate each request. Ann always agrees with the first, and Bob never does."""
    ids = [f"r{n}" for n in range(12)]
    events = [pet(id, model="shared") for id in ids]
    events += [pet(id, (0.45, 0.3, 0.25), "second") for id in ids[:4]]
    send(servers[0], "shared", events[:12], 12)
    call(servers[1], "/v1/predictions", events)

    def others():
        return sum(
            len(r["others"]) for r in call(servers[1], "/v1/reviews?queue=shared")["reviews"]
        )

    wait_for(lambda: others() == 4, "the second model's escalations")
    tabs = {
        name: visit(server, name, "shared")
        for name, server in zip(("Ann", "Bob"), servers, strict=True)
    }
    seen = {name: [shown(tab)] for name, tab in tabs.items()}
    while busy := [name for name in tabs if seen[name][-1]]:
        for name in busy:
            tabs[name].keyboard.press("1" if name == "Ann" else "2")
        for name in busy:
            seen[name].append(shown(tabs[name], other_than=seen[name][-1]))
    anns, bobs = seen["Ann"][:-1], seen["Bob"][:-1]
    assert sorted(anns + bobs) == sorted(ids) and anns and bobs
    assert [outcome(servers[0], id)["reviewer"] for id in bobs] == ["Bob"] * len(bobs)
    expected = {"shared": (12, len(bobs)), "second": (4, len(set(bobs) & set(ids[:4])))}
    wait_for(
        lambda: {m: reviewed_in(report(), m) for m in expected} == expected, "the figures", every=1
    )


def test_two_reviewers_clear_a_queue_under_serve(visit, serve):
    two_reviewers_clear_a_queue(visit, [serve, serve], lambda: call(serve, "/v1/report"))


def test_two_reviewers_clear_a_queue_under_two_workers(visit, deploy):
    deployment = deploy(
        inbox__enabled=True, inbox__undo_for=1, models__shared__routing__queue="shared"
    )
    workers = [deployment.worker(wait=False) for _ in range(2)]
    wait_for(lambda: all(worker.ready() for worker in workers), "the workers", 120)
    two_reviewers_clear_a_queue(visit, workers, lambda: call(workers[1], "/v1/report"))
    # Playwright keeps an event loop running in this thread.
    with ThreadPoolExecutor(1) as pool:
        labels = pool.submit(deployment.read, "labels").result()
    assert (len(labels), {label["source"] for label in labels}) == (12, {"review"})
    assert workers[0].metric("monitor_inbox_size_bytes") > 0


def test_everything_can_be_done_by_keys(visit, serve):
    send(serve, "keys", [unsure("k1", 0.1, "keys"), unsure("k2", 0.2, "keys")], 2)
    tab = visit(serve, "Ann", "keys")
    keys = tab.keyboard
    assert shown(tab) == "k1"
    keys.press("s")
    assert shown(tab, "k1") == "k2"
    keys.press("u")
    assert shown(tab, "k2") == "k1"
    keys.type("nsee page 12\n2")
    assert shown(tab, "k1") == "k2"
    assert (outcome(serve, "k1")["note"], outcome(serve, "k1")["correct"]) == ("see page 12", False)

    keys.press("u")
    expect(tab.locator("#status")).to_contain_text("Your verdict “Wrong” has been sent")
    keys.type("tparis\n")
    assert shown(tab, "k1") == "k2"
    wait_for(lambda: outcome(serve, "k1")["correct"], "the correction")

    keys.press("s")
    expect(tab.locator("#empty")).to_contain_text("Nothing for you right now")
    keys.press("r")
    expect(tab.locator("#review")).to_be_visible()
    call(serve, "/v1/labels", {"id": "k2", "correct": True, "source": "review"})
    outcome(serve, "k2")
    keys.press("2")
    expect(tab.locator("#status")).to_contain_text("Not saved. Someone has already reviewed")
    expect(tab.locator("#empty")).to_contain_text("All done")


def test_an_answer_that_is_a_digit_has_that_key(visit, serve):
    event = {"id": "d1", "model": "digits", "probs": [0.35, 0.25, 0.4], "context": {"shopName": 1}}
    send(serve, "digits", [event], 1)
    tab = visit(serve, "Ann", "digits")
    assert shown(tab) == "d1" and "Shop name" in tab.inner_text("#context")
    assert tab.locator(".choice kbd").all_inner_texts() == ["2", "0", "1"]
    tab.keyboard.press("1")
    assert outcome(serve, "d1")["label"] == 1


def test_on_a_phone_any_context_is_readable_text(visit, serve):
    chat = [{"role": "user", "content": [{"type": "text", "text": HOSTILE[0]}]}]
    chat += [{"role": HOSTILE[1], "content": "long " * 1_000 + "the end"}]
    context = {"chat": chat, HOSTILE[2]: {"order_id": 2**64 + 1, "word": "w" * 300}, "all": HOSTILE}
    event = pet("p<i>", (0.25,) * 4, "phone", classes=HOSTILE, context=context)
    send(serve, "phone", [event], 1)
    phone = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}
    tab = visit(serve, HOSTILE[1], "phone", **phone)
    assert shown(tab) == "p<i>"
    assert "the end" not in tab.inner_text("#context")
    tab.tap(".more")
    text = tab.inner_text("#context")
    assert all(each in text for each in [*HOSTILE, "User", "Order id", str(2**64 + 1), "the end"])
    assert tab.locator("main :is(a, img, script, i), header img").count() == 0
    assert tab.evaluate("[window.hacked, document.documentElement.scrollWidth]") == [None, 360]
    tab.locator(".choice").nth(3).tap()
    assert outcome(serve, "p%3Ci%3E")["label"] == HOSTILE[3]


def test_a_request_comes_back_when_its_reviewer_leaves(visit, serve):
    send(serve, "leaving", [unsure("left", model="leaving")], 1)
    ann = visit(serve, "Ann", "leaving")
    assert shown(ann) == "left"
    bob = visit(serve, "Bob", "leaving")
    expect(bob.locator("#empty")).to_contain_text("with other reviewers")
    ann.goto("about:blank")
    expect(bob.locator("#review")).to_have_attribute("data-id", "left")


def test_requests_and_verdicts_survive_a_kill(serve, webhook):
    send(serve, "killed", [unsure(id, model="killed") for id in ("x", "y")], 2)
    judged, left = call(serve, "/v1/reviews?queue=killed")["reviews"]
    call(serve, f"/v1/reviews/{judged['event_id']}", {"correct": False, "undoable": True})
    serve.kill()
    serve.start()
    assert call(serve, "/v1/reviews?queue=killed")["reviews"] == [left]
    reviewed = outcome(serve, judged["id"])
    wait_for(lambda: reviewed in webhook.posts, "the webhook")
    wait_for(lambda: reviewed_in(call(serve, "/v1/report"), "killed") == (1, 1), "the label")
