"""What `monitor serve` shows of OTLP data that it can't use."""

from monitor.inputs.messages import traced_advice
from monitor.web.otlp import JSON
from tests.otel.support import CAPTURE, REPLY, as_json, evaluation, export, span
from tests.serve.support import served, synchronous


async def send(monitor, signal, *records, **options):
    body = as_json(export(*records, **options))
    assert (await monitor.post(signal, body, headers={"Content-Type": JSON}))[0] == 200


@synchronous
async def test_the_page_says_that_content_capture_is_off_until_a_reply_comes(tmp_path, monkeypatch):
    monkeypatch.setattr(traced_advice, "PATIENCE_SECONDS", 0)
    async with served(tmp_path) as monitor:
        await monitor.local.service.upkeep.evaluate(60, 60)
        await send(monitor, "traces", span(1), service="<shop>")
        _, page = await monitor.get("/")
        assert CAPTURE in page and "&lt;shop&gt;" in page
        [said] = (await monitor.get("/v1/report"))[1]["incomplete"]
        assert "content capture" in said
        await send(monitor, "traces", span(2, REPLY), service="<shop>")
        assert CAPTURE not in (await monitor.get("/"))[1]


@synchronous
async def test_refused_records_are_counted_and_their_letters_hold_only_the_reason(tmp_path):
    broken = {"gen_ai.output.messages": "[", "gen_ai.input.messages": "a secret prompt"}
    async with served(tmp_path) as monitor:
        await send(monitor, "traces", span(1, REPLY), span(2, more=broken))
        await send(monitor, "logs", evaluation(1, label="so-so"))
        events = (await monitor.report())["events"]
        assert (events["predictions"], events["rejected"]) == (1, 2)
        letters = await monitor.outputs("dead-letters")
    assert sorted(letter["cause"] for letter in letters) == ["json", "label"]
    assert "so-so" in str(letters) and "secret" not in str(letters)
