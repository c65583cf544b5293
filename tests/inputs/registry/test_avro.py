"""Avro's types, its evolving schemas, and bytes that would hang or crash a reader."""

import json
import re
from contextlib import nullcontext
from datetime import UTC, date, datetime
from decimal import Decimal
from io import BytesIO
from uuid import UUID

import numpy as np
import pytest
from fastavro import schemaless_writer

from monitor.inputs.registry.values import from_float32
from tests.fast_paths import without
from tests.services.serializers import array, record

EVENT = {"id": "a", "model": "m", "confidence": 0.5}
BODY = b"\x02a\x02m" + np.float64(0.5).tobytes()
NOON = datetime(2026, 3, 1, 12, 0, 0, 250_000, UTC)
GUID = UUID("8c1d6a52-0d0e-4f43-9d6b-3f1b6f7a2c11")
HUGE = b"\xfe" + b"\xff" * 7 + b"\x7f"


def prediction(**fields):
    return record("P", id="string", model="string", confidence="double", **fields)


def logical(base, meaning, **more):
    return {"type": base, "logicalType": meaning, **more}


@pytest.mark.parametrize(
    ("kind", "written", "read"),
    [
        (logical("long", "timestamp-millis"), NOON, NOON.timestamp()),
        (logical("long", "timestamp-micros"), NOON, NOON.timestamp()),
        (logical("long", "timestamp-nanos"), 1_772_366_400_250_000_000, NOON.timestamp()),
        (logical("long", "local-timestamp-millis"), 1_772_366_400_250, NOON.timestamp()),
        (logical("long", "timestamp-millis"), 2**63 - 1, (2**63 - 1) / 1000),
        (logical("int", "date"), date(2026, 3, 1), "2026-03-01"),
        (logical("bytes", "decimal", precision=5, scale=4), Decimal("-0.8125"), -0.8125),
        (logical("fixed", "decimal", name="D", size=9, precision=20), Decimal(10**19), 10**19),
        (logical("string", "uuid"), GUID, str(GUID)),
        (logical("fixed", "uuid", name="U", size=16), GUID.bytes, str(GUID)),
        (logical("long", "of-their-own"), 7, 7),
        ("long", 2**63 - 1, 2**63 - 1),
        ("bytes", b"\xff\x00", "/wA="),
        ({"type": "enum", "name": "E", "symbols": ["cat", "dog"]}, "cat", "cat"),
        ({"type": "map", "values": ["null", "float"]}, {"a": 0.9, "b": None}, None),
        (array(array("float")), [[0.7, 0.3], [1e-6, 85.3]], None),
        (["null", "int", "string", record("R", p="float")], {"p": 0.1}, None),
        (array("null"), [], None),
    ],
)
def test_types_become_json_values(topic, kind, written, read):
    found = topic.one(topic.avro(prediction(context=kind), EVENT | {"context": written}))
    assert json.dumps(found["context"]) == json.dumps(written if read is None else read)


def test_a_float_keeps_the_decimals_that_it_was_given_and_its_own_precision():
    generator = np.random.default_rng(0)
    short = (generator.integers(0, 10**6 + 1, 2_000) / 10**6).tolist()
    assert [from_float32(value) for value in np.float32(short).tolist()] == short
    exact = np.float32(10.0 ** generator.uniform(-30, 30, 2_000))
    read = [from_float32(value) for value in exact.tolist()]
    np.testing.assert_allclose(read, exact.astype(float), rtol=2.0**-24)
    assert np.isnan(from_float32(np.nan)) and from_float32(-np.inf) == -np.inf


def varint(number):
    written = BytesIO()
    schemaless_writer(written, "long", number)
    return written.getvalue()


@pytest.mark.parametrize(("number", "code"), [("float", "<f4"), ("double", "<f8")])
def test_arrays_of_numbers_are_read_in_any_blocks_with_or_without_the_fast_path(
    make_topic, number, code
):
    def block(count):
        """A negative count is followed by the block's size."""
        data = (np.arange(abs(count)) % 5 / 10).astype(code).tobytes()
        return varint(count) + (varint(len(data)) if count < 0 else b"") + data

    layouts = [[], [1], [10], [1_000], [3, 2], [-1], [-10], [2, -3]]
    schema = prediction(context=record("C", vector=(array(number),), after="int"))
    for way in (nullcontext(), without("Avro vectors read at once")):
        with way:
            topic = make_topic()
            start = topic.frame(schema) + BODY + b"\x02"
            values = [start + b"".join(map(block, counts)) + b"\0\x0e" for counts in layouts]
            assert [event["context"] for event in topic.batch(values).predictions.events] == [
                {"vector": [n % 5 / 10 for count in counts for n in range(abs(count))], "after": 7}
                for counts in layouts
            ]


def test_each_message_is_read_with_the_version_that_wrote_it(topic):
    second = record("P", segment=("string",), confidence="float", model="string", id="string")
    second["fields"][0] |= {"type": ["string", "null"]}  # Its default is of the wrong branch.
    values = [topic.avro(prediction(), EVENT), topic.avro(second, EVENT | {"segment": "eu"})]
    assert topic.batch(values * 2).predictions.events == [EVENT, EVENT | {"segment": "eu"}] * 2


def test_references_may_meet_in_one_schema(topic):
    def reference(name, schema, *references):
        topic.frame(schema, subject=f"a/{name}", references=references)
        return {"name": f"acme.{name}", "subject": f"a/{name}", "version": 1}

    leaf = reference("Leaf", record("Leaf", n="int"))
    sides = [reference(name, record(name, leaf="Leaf"), leaf) for name in ("L", "R")]
    frame = topic.frame(prediction(context=record("C", l="L", r="acme.R")), references=sides)
    found = topic.one(frame + BODY + b"\x02\x04")
    assert found["context"] == {"l": {"leaf": {"n": 1}}, "r": {"leaf": {"n": 2}}}

    lost = topic.frame(prediction(context="Gone"), references=[leaf | {"subject": "gone"}])
    assert "version 1 of gone, which is missing" in topic.one(lost + BODY)


def test_a_format_and_a_mapping_follow_the_codec(topic):
    choice = record("Choice", message=record("Message", content=("string",), refusal=("string",)))
    reply = record("Reply", id="string", model="string", choices=array(choice))
    content = {"content": "Answer: B\nConfidence: 80%"}
    body = {"id": "c-1", "model": "gpt", "choices": [{"message": content}]}
    value = topic.avro(record("Call", body=reply, land="string"), {"body": body, "land": "eu"})
    found = topic.one(value, format="openai", payload="body", fields={"segment": "land"})
    assert found == {"id": "c-1", "model": "gpt", "answer": "B", "confidence": 0.8, "segment": "eu"}


@pytest.mark.parametrize(
    ("kind", "tail", "detail"),
    [
        ("string", HUGE, "doesn't fit"),
        (array("double"), HUGE, "doesn't fit"),
        ({"type": "map", "values": "null"}, HUGE, "doesn't fit"),
        (array("null"), HUGE, "no content"),
        (array(record("Empty", a="null", b=record("Inner"))), HUGE, "no content"),
        (array({"type": "fixed", "name": "F", "size": 0}), HUGE, "no content|fixed size"),
        (record("Link", next=("Link",)), b"\x02" * 1_000_000, "nested over 100"),
        (record("Tree", below=array("Tree")), b"\x02" * 1_000_000, "nested over 100"),
        (record("Loop", again="Loop"), b"", "nested over 100"),
        (
            logical("bytes", "decimal", precision=5),
            b"\x80\x89\x7a" + b"\x7f" * 10**6,
            "doesn't fit",
        ),
        ("int", b"\x02\x02", "longer than its schema"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_absurd_lengths_and_depths_are_refused(topic, kind, tail, detail):
    assert re.search(detail, topic.one(topic.frame(prediction(context=kind)) + BODY + tail))


def test_a_recursive_type_is_read_within_the_limit(topic):
    chain = None
    for _ in range(99):
        chain = {"next": chain}
    frame = topic.frame(prediction(context=record("Link", next=("Link",))))
    assert topic.one(frame + BODY + b"\x02" * 98 + b"\x00")["context"] == chain
