"""Messages that are parsed into columns come out just as they do one by one."""

import json

import pytest

from monitor.config import Settings
from monitor.events import EventColumns
from monitor.inputs.messages.decoder import Decoder
from monitor.inputs.messages.validation import pack_members

SIZE = 16
INPUTS = Settings().inputs
USUAL = {
    "predictions": {
        "id": '"a"',
        "model": '"m"',
        "version": '"1"',
        "time": "1767614400.5",
        "segment": '"s"',
        "classes": '["a", "b"]',
        "member_names": '["x", "y"]',
        "answer": '"a"',
        "decision": '"answer"',
        "penalty": "1.5",
        "context": '{"q": 1}',
        "tags": '{"lang": "de"}',
        "label": '"a"',
        "correct": "true",
        "members": "[[0.5, 0.5], [0.25, 0.75]]",
        "probs": "[0.5, 0.5]",
        "probability": "0.5",
        "votes": '["a", "b"]',
        "confidence": "0.5",
        "text": '"Answer: a. Confidence: 50%"',
        "monitor_client": '{"hold": false, "time": 1767614400.5}',
        "tags_dropped": '"by the sender"',
    },
    "labels": {
        "id": '"a"',
        "model": '"m"',
        "label": '"a"',
        "correct": "true",
        "time": '"2026-01-05T12:00:00Z"',
        "source": '"review"',
        "prediction": '{"id": "a", "model": "m", "confidence": "50%", "time": 1767614400000}',
    },
}
BASE = {"predictions": ["id", "model", "confidence"], "labels": ["id", "label"]}
AWKWARD = [
    *("null", "true", "0", "-0", "-0.0", "1", "1.0", "1e999", "1e-999", "NaN", "-Infinity", "01"),
    *("1767614400", "1767614400000.0", "0.1000000000000000055511151231257827021181583404541016"),
    *("18446744073709551616", "-9223372036854775809", "9" * 41, "9" * 300, "9" * 5_000),
    *('""', '" a "', '"NaN"', '"85%"', '"cafe\\u0301"', '"\\ud800"', '"\\udc00"', '"\\u0000"'),
    *('"\\ud83d\\ude00"', '"\t"', '"\\x"', '"\udcff"', '"9999-01-05"', json.dumps("x" * 600)),
    *("[]", "[[]]", "{}", "[0, 1]", "[[0, 1]]", "[[true, 0.5]]", "[[0.5], [0.5, 0.5]]", "[1,]"),
    *("[[0.5], null]", '[{"a": 1}]', f"[[{'9' * 30}, 1]]", json.dumps([[1]] * 1_001)),
    *('{"hold": 1}', "[" * 150 + "]" * 150, "[" * 250 + "]" * 250, "[" * 5_000 + "]" * 5_000),
    *('{"a": " b"}', '{"a": "True"}', '{"a": ""}', '{"a": {"b": "c"}}'),
    *('1, "id": "again"', '1, "\\u0069d": "escaped"', '1, "other": 2', "1} {"),
]


def message(role, name, value):
    fields = {key: USUAL[role][key] for key in BASE[role]} | {name: value}
    text = ", ".join(f'"{key}": {value}' for key, value in fields.items())
    return f"{{{text}}}".encode(errors="surrogateescape")


def decoded(role, values, fast):
    decoder = Decoder(INPUTS, role, packs=fast, in_columns=fast)
    if not fast:
        decoder._takes_events_as_they_are = False
    batch = decoder.decode(values, range(len(values)), [0.0] * len(values))
    return getattr(batch, role), batch.rejects


def spelt(event):
    """As text, in which 1, 1.0 and true differ, and NaN equals itself."""
    if type(event.get("tags")) is bytes:
        event["tags"] = json.loads(event["tags"])
    return repr(sorted(pack_members(event).items()))


@pytest.mark.parametrize(("role", "name"), [(r, name) for r in USUAL for name in USUAL[r]])
def test_any_value_of_any_field_is_read_as_usual(role, name):
    usual = message(role, name, USUAL[role][name])
    for value in [USUAL[role][name], *AWKWARD]:
        odd = message(role, name, value)
        for pair in ([odd, odd], [usual, odd]):
            rows, rejects = decoded(role, [*pair, *[pair[0]] * (SIZE - 2)], fast=True)
            expected, expected_rejects = decoded(role, pair, fast=False)
            assert [r for r in rejects if r.origin < 2] == expected_rejects, value[:50]
            first = rows.take([row for row, origin in enumerate(rows.origins) if origin < 2])
            assert list(map(spelt, first.events)) == list(map(spelt, expected.events)), value[:50]


@pytest.mark.parametrize("name", ["time", "members", "label", "context", "tags", "tags_dropped"])
def test_plain_messages_stay_in_columns(name):
    values = [message("predictions", name, USUAL["predictions"][name])] * SIZE
    rows, _ = decoded("predictions", values, fast=True)
    assert isinstance(rows.events, EventColumns)
    assert list(rows.between(1, 3).events) == [rows.events[1], rows.events[2]]
    assert (rows.values("id"), rows.values("source")) == (["a"] * SIZE, [None] * SIZE)


@pytest.mark.parametrize("odd", [None, b"", b"[]", b'{"id": 1, "model": "m", "probs": [1]}'])
@pytest.mark.parametrize("at", [0, 200, 299])
def test_a_long_batch_keeps_its_order_whatever_is_in_it(odd, at):
    values = [message("predictions", "id", n) for n in range(300)]
    assert decoded("predictions", values, True)[0].values("id") == list(map(str, range(300)))
    values[at] = odd
    assert decoded("predictions", values, True) == decoded("predictions", values, False)


@pytest.mark.parametrize("fields", [{"id": "a", "model": "m"}, {"model": "m", "confidence": 1}])
def test_messages_that_all_lack_a_field_are_read_as_usual(fields):
    values = [json.dumps(fields).encode()] * SIZE
    assert decoded("predictions", values, True) == decoded("predictions", values, False)
