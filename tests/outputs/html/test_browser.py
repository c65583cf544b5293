"""The page in headless Chromium."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

from monitor.cli import app
from monitor.kafka.connection import KafkaUnavailable
from monitor.store import StoreUnavailable
from tests.outputs.html.served import QUICK, Served, falls, incident, tagged_incident, traffic
from tests.outputs.html.support import HOSTILE, ensemble, render, replayed, steady
from tests.services import tool


@pytest.fixture(scope="module")
def only_tab():
    """Opening a tab costs seconds. This one notes what pages ask for, and what they complain of."""
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=tool("chromium"), args=["--disable-gpu"]
        )
        tab = browser.new_page()
        tab.set_default_timeout(120_000)
        tab.on("request", lambda request: tab.requests.append(request.url))
        tab.on("console", lambda message: tab.complaints.append(message.text))
        tab.on("pageerror", lambda error: tab.complaints.append(error.message))
        yield tab


@pytest.fixture
def tab(only_tab, request):
    width, height = getattr(request, "param", (1280, 900))
    only_tab.requests, only_tab.complaints = [], []
    only_tab.set_viewport_size({"width": width, "height": height})
    yield only_tab
    only_tab.goto("about:blank")
    only_tab.context.set_offline(False)


def open_file(tab, folder, html):
    path = folder / "report.html"
    path.write_text(html, encoding="utf-8")
    tab.context.set_offline(True)
    tab.goto(path.as_uri())
    return path.as_uri()


def saved(folder, lines):
    """The page that `monitor replay` writes for a table."""
    rows, written = folder / "rows.csv", folder / "written.html"
    rows.write_text("\n".join(["id,model,confidence,correct", *lines]))
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(CliRunner().invoke, app, ["replay", str(rows), "--html", str(written)])
    assert done.result().exit_code == 0
    return written.read_text(encoding="utf-8")


def renew(tab):
    """A page renews itself at once when the reader comes back to it."""
    tab.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def drawn(chart):
    chart.scroll_into_view_if_needed()
    chart.locator(".cartesianlayer .trace").first.wait_for(state="attached")
    return chart


def green_words(tab):
    return tab.evaluate(
        """() => [...document.querySelectorAll("main *")]
            .filter((e) => e.checkVisibility() && !e.closest(".chart"))
            .filter((e) => ["color", "borderLeftColor"].some(
                (part) => getComputedStyle(e)[part] === "rgb(10, 117, 88)"))
            .map((e) => e.textContent.split(":")[0])"""
    )


#: Drawing charts is most of what these tests cost, and in so low a window none is near the screen.
no_charts = pytest.mark.parametrize("tab", [(1280, 120)], indirect=True)
AWKWARD = "de'; $(reboot)  <img src=x>"
LONG = "an-organisation/a-model-with-a-very-long-name-70b-instruct-2026-01-05-quantised"


@pytest.fixture(scope="module")
def served():
    """Most tests share it, and so its cached scripts. One model is new, and has lost 40 points."""
    new = traffic(LONG, range(17, 20), falls(19, 5), segment=LONG)
    with Served(**QUICK) as server:
        yield server.take(incident() + tagged_incident(AWKWARD) + new)


@no_charts
def test_what_is_wrong_and_since_when_come_first_and_the_worst_model_leads(tab, served):
    tab.goto(served.url)
    order = ["triage", "m", "beta", LONG, "alpha"]
    assert tab.locator("#overview tbody th").all_text_contents() == order
    assert tab.locator("h2").all_text_contents() == order
    assert "It began at about 2026-01-05 12:12 UTC" in tab.locator(".verdict").first.inner_text()
    section = tab.locator("section").first
    alert = section.locator(".finding").first
    assert "drifted in version v2, since about 2026-01-05 12:12 UTC" in alert.inner_text()
    (sent,) = [each for each in served.report()["alerts"] if each["model"] == "triage"]
    assert alert.locator(".id").last.inner_text() == sent["alert_id"]
    assert alert.bounding_box()["y"] < section.locator(".chart").first.bounding_box()["y"]


@no_charts
def test_an_alert_says_why_with_examples_and_a_command_that_is_safe_to_paste(tab, served):
    value, events = AWKWARD, tagged_incident(AWKWARD)
    tab.goto(served.url + "?model=m")
    cause = tab.locator(".finding.alert .cause")
    assert re.search("33% of traffic, (19|20)% right where 90%", cause.inner_text())
    wrong = {e["id"] for e in events if e["tags"]["lang"] == value and not e["correct"]}
    examples = cause.locator(".id").all_text_contents()
    assert examples and set(examples) <= wrong
    cause.locator(".command").click()
    pasted = shlex.split(tab.evaluate("getSelection().toString()"))
    assert pasted == ["monitor", "hold", "m", "--where", f"lang={value}", "--for", "2h"]
    assert (tab.locator(".cause").count(), tab.locator("main img").count()) == (1, 0)
    tab.get_by_role("link", name="Look at these requests").click()
    expect(tab.locator("#scope b")).to_contain_text("Model m · 2026-01-05 12:1")


def test_a_learning_model_says_what_cannot_alert_and_its_fall_is_marked(tab, served):
    tab.goto(f"{served.url}?model={LONG}")
    assert tab.locator(".heading .badge").inner_text() == "warning"
    said = tab.locator(".findings").inner_text()
    assert "Accuracy fell from 90.0% to 50.0% at about 2026-01-05 12:19 UTC" in said
    assert "can't alert on calibration or confidence drift yet" in said
    assert "of 400 labels (baseline.size)" in said
    chart = drawn(tab.locator("[id$=-timeline]"))
    assert chart.evaluate("c => c.layout.shapes.map((s) => s.x0)") == ["2026-01-05T12:19:00"]


@no_charts
def test_a_view_is_chosen_by_links_and_the_form_and_its_address_reopens_it(tab, served):
    def predictions():
        return tab.locator(".tiles dd").first.inner_text()

    tab.goto(served.url + "?model=triage")
    tab.get_by_role("link", name="de", exact=True).click()
    expect(tab.locator("#scope b")).to_have_text("Model triage · segment de · all time")
    assert predictions() == "1,000"
    tab.get_by_role("link", name="v2", exact=True).click()
    tab.wait_for_url(re.compile("version=v2"))
    tab.get_by_label("Window").select_option("5m")
    tab.wait_for_url(served.url + "?model=triage&segment=de&version=v2&window=5m")
    tab.reload()
    assert tab.locator("#scope b").inner_text() == (
        "Model triage · segment de · version v2 · 2026-01-05 12:14 to 2026-01-05 12:19 UTC"
    )
    assert (predictions(), tab.get_by_label("Segment").input_value()) == ("300", "de")
    assert tab.complaints == []
    # Each page after the first took its scripts from the browser's cache.
    sizes = "performance.getEntriesByType('resource').filter((r) => r.name.endsWith('.js'))"
    assert tab.evaluate(f"{sizes}.map((r) => r.transferSize)") == [0, 0]


@no_charts
def test_a_past_range_is_named_and_shows_no_later_alert(tab, served):
    tab.goto(served.url + "?model=triage&window=1h")
    tab.get_by_label("From, UTC").fill("2026-01-05 12:02")
    tab.get_by_label("To, UTC").fill("2026-01-05 12:10")
    tab.get_by_role("button", name="Show").click()
    expect(tab.locator("#scope b")).to_have_text(
        "Model triage · 2026-01-05 12:02 to 2026-01-05 12:10 UTC"
    )
    text = tab.locator("main").inner_text()
    assert tab.locator(".heading .badge").inner_text() == "ok"
    assert not re.search("Everything seen|drifted|firing|Alert ", text)


@no_charts
def test_it_says_that_it_is_blind_and_since_when_and_nothing_stays_green(tab, served, monkeypatch):
    def blind(cause):
        renew(tab)
        notice = rf"Blind since 20\d\d-\d\d-\d\d \d\d:\d\d UTC: {cause}"
        expect(tab.locator("#blind")).to_have_text(re.compile(notice))
        assert tab.locator("#blind").is_visible()
        assert green_words(tab) == []
        badges = tab.locator("h1 .badge, #overview .badge").all_text_contents()
        assert badges == ["Blind", "alert", "alert", "alert", "warning", "unknown"]

    def sighted():
        renew(tab)
        expect(tab.locator("#blind")).to_be_hidden()
        assert green_words(tab) == ["Live", "ok", "ok", "Calibrated"]

    health, upkeep = served.service.health, served.service.upkeep
    tab.goto(served.url)
    assert green_words(tab)
    for error in (KafkaUnavailable("refused"), StoreUnavailable("refused")):
        health.failed("probe", error)
        blind(f"{error.dependency} is unavailable")
        health.recovered("probe")
        sighted()
    with monkeypatch.context() as patch:
        patch.setattr(health, "_stall_timeout", 0)
        blind("partition predictions/0 has stalled")
    with monkeypatch.context() as patch:
        patch.setattr(upkeep, "latest", upkeep.latest._replace(began=-1e12))
        blind("the figures are no longer being evaluated")
    sighted()

    tab.goto(served.url + "?window=1h")
    health.failed("probe", StoreUnavailable("refused"))
    blind("this view needs Redis")
    health.recovered("probe")
    sighted()
    tab.context.set_offline(True)
    blind("this browser can't reach the monitor")


@pytest.mark.parametrize("tab", [(360, 740)], indirect=True)
def test_on_a_phone_nothing_is_cut_and_a_swipe_on_a_chart_scrolls(tab, served):
    touch = tab.context.new_cdp_session(tab)
    touch.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    tab.goto(served.url)
    cut = """() => [...document.querySelectorAll("main :is(h2, th, td, p, dd, code, .scrolls)")]
        .filter((e) => e.checkVisibility())
        .filter((e) => e.getBoundingClientRect().right > 360 || e.scrollWidth > e.clientWidth + 1)
        .map((e) => e.textContent)"""
    assert tab.evaluate(cut) == []
    heading = "td => getComputedStyle(td, '::before').content"
    assert tab.locator("[id$=-segments] td").first.evaluate(heading) == '"Predictions"'

    chart = drawn(tab.locator("[id$=-timeline]").first)
    box, top = chart.bounding_box(), tab.evaluate("scrollY")
    zoom = chart.evaluate("c => c.layout.xaxis.range")
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5, "touchEnd"]):
        at = [{"x": box["x"] + 150 + 8 * step, "y": box["y"] + 220 - 25 * step}]
        points = [] if kind == "touchEnd" else at
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    tab.wait_for_function(f"() => scrollY > {top} + 50")
    assert chart.evaluate("c => c.layout.xaxis.range") == zoom
    touch.detach()


def test_a_renewal_keeps_the_readers_place(tab):
    segments = [e for n in "ab" for e in traffic("first", range(8), segment=n, each=50)]
    with Served(**QUICK) as server:
        server.take(segments + traffic("second", range(8)))
        tab.set_viewport_size({"width": 720, "height": 900})
        tab.goto(server.url)
        chart = drawn(tab.locator("[id$=-timeline]").first)
        box = chart.bounding_box()
        tab.mouse.move(box["x"] + 200, box["y"] + 100)
        tab.mouse.down()
        tab.mouse.move(box["x"] + 400, box["y"] + 105, steps=3)
        tab.mouse.up()
        tab.wait_for_function("c => c.zoomed.size", arg=chart.element_handle())
        chart.locator(".legendtoggle").first.click()
        tab.wait_for_function("c => c.toggled.size", arg=chart.element_handle())
        table = tab.locator("[id$=-segments]")
        table.get_by_role("link", name="b").focus()
        table.evaluate("t => t.scrollLeft = 40")
        tab.evaluate("getSelection().selectAllChildren(document.querySelector('.headline'))")

        def place():
            return tab.evaluate(
                """([chart, table]) => ({
                    zoom: chart.layout.xaxis.range,
                    hidden: chart.data.filter((t) => t.visible === "legendonly").map((t) => t.name),
                    selected: getSelection().toString(),
                    focus: document.activeElement.textContent,
                    sideways: table.scrollLeft,
                    top: Math.round(chart.getBoundingClientRect().top),
                    order: [...document.querySelectorAll("h2")].map((h) => h.textContent),
                })""",
                [chart.element_handle(), table.element_handle()],
            )

        chart.evaluate("c => scrollBy(0, c.getBoundingClientRect().top - 60)")
        before, periods = place(), chart.evaluate("c => c.data.at(-1).x.length")
        assert (before["hidden"], before["focus"], before["sideways"]) == (["Accuracy"], "b", 40)
        assert "800 labels" in before["selected"]
        later = traffic("first", range(8, 12), segment="b")
        server.take(later + traffic("second", range(8, 12), falls(8, 2)))
        tab.requests.clear()
        renew(tab)
        tab.wait_for_function(
            f"c => c.data.at(-1).x.length > {periods}", arg=chart.element_handle()
        )
        assert place() == before
        assert tab.locator("#overview tbody th").all_text_contents() == ["second", "first"]
        assert tab.locator(".tiles dd").first.inner_text() == "1,200"
        assert (tab.requests, tab.complaints) == ([server.url], [])

        box = chart.bounding_box()
        tab.mouse.dblclick(box["x"] + 300, box["y"] + 100)
        start = "c => c.layout.xaxis.range[0].startsWith('2026-01-05T12:00')"
        tab.wait_for_function(start, arg=chart.element_handle())


def test_three_rows_get_a_note_and_an_undated_file_gets_row_numbers(tab, tmp_path):
    few = ["a,few,0.95,yes", "b,few,0.90,no", "c,few,0.40,no"]
    many = [f"{n},many,0.9,{n % 10 < (9 if n < 2_500 else 4)}" for n in range(3_000)]
    open_file(tab, tmp_path, saved(tmp_path, many + few))
    first, last = tab.locator("section").all()
    assert last.locator(".chart").count() == 0
    assert "Too few requests to chart: 3 of 30" in last.inner_text()
    assert re.search(r"since about row 2,[56]\d\d", first.locator(".title").inner_text())
    chart = drawn(first.locator("[id$=-timeline]"))
    assert "2,500" in chart.locator(".xtick").all_text_contents()
    assert "1970" not in re.sub(r"Alert \w+", "", tab.locator("main").inner_text())
    assert "1970-" not in tab.locator("main").inner_html()


def test_every_chart_draws_offline_and_hostile_names_stay_text(tab, tmp_path):
    events = ensemble(1500, HOSTILE[0], HOSTILE, drifts_at=900)
    store, snapshot = replayed(events, baseline={"size": 600, "min_duration": 0})
    address = open_file(tab, tmp_path, render(store, snapshot))

    charts = tab.locator(".chart").all()
    assert len(charts) == 5
    for chart in charts:
        chart.scroll_into_view_if_needed()
        chart.locator(".cartesianlayer .trace, .heatmaplayer image").first.wait_for(
            state="attached"
        )

    assert tab.locator("h2").all_text_contents() == [HOSTILE[0]]
    for table in ("segments", "classes", "members"):
        assert set(tab.locator(f"[id$=-{table}] bdi").all_text_contents()) == set(HOSTILE)
    assert HOSTILE[0] in tab.locator(".message").first.text_content()
    assert tab.locator("main img, [onmouseover], a:not([href^='#'])").count() == 0
    assert tab.evaluate("window.hacked") is None
    assert [url for url in tab.requests if not url.startswith("data:")] == [address]
    assert tab.complaints == []

    tab.set_viewport_size({"width": 390, "height": 800})
    tab.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def test_many_models_are_drawn_only_as_they_are_reached(tab, tmp_path):
    events = [event | {"model": f"m{event['id'] % 40:02}"} for event in steady(1_200, 0.3)]
    open_file(tab, tmp_path, render(*replayed(events)))
    assert tab.locator(".verdict").count() == 40
    tab.locator("#overview a").last.click()
    tab.locator("section").last.locator(".js-plotly-plot").first.wait_for()
    assert tab.locator(".js-plotly-plot").count() < 12
