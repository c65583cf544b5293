"""Whatever a message holds, the worker survives it and its neighbours count as before.

These run what the worker runs on a fetched batch, and what it runs to publish its figures.
"""

import asyncio
import copy
import json
import math
from itertools import product
from typing import get_args

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic_core import to_json

from monitor.config import Settings
from monitor.config.inputs import FieldName, InputSettings
from monitor.evaluation.evaluator import evaluate
from monitor.inputs import files
from monitor.inputs.messages.decoder import DECODED_HEADER, Decoder
from monitor.outputs import json_report
from monitor.processor import Processor
from monitor.store import MemoryStore
from tests.outputs.exported import exposition
from tests.support import differences

NOW = 1_767_571_200.0
FRAME = b"\0\0\0\0\x01"

OUTPUTS = [
    {"members": [[0.6, 0.4], [0.1, 0.9]], "member_names": ["a", "b"], "classes": ["x", "y"]},
    {"members": [{"x": 0.6, "y": 0.4}, None], "label": "x"},
    {"members": [0.3, 0.6], "segment": "s", "version": 2, "label": 1},
    {"probs": [0.4, 0.3, 0.3], "time": NOW, "penalty": 3, "context": {"a": [1]}, "label": 0},
    {"probability": 0.4, "correct": True},
    {"votes": ["a", "b", 3], "label": "a"},
    {"confidence": "40%", "answer": "a", "decision": "answer"},
    {"text": "Answer: a\nConfidence: 40"},
]
TOKEN = {"token": "a", "logprob": -1.0, "top_logprobs": [{"token": "b", "logprob": -0.9}]}
CHOICE = {"message": {"content": "Answer: a\nConfidence: 40"}, "logprobs": {"content": [TOKEN]}}
SCORES = [{"label": "a", "score": 0.6}, {"label": "b", "score": 0.4}]
TENSOR = {"name": "p", "shape": [2, 2], "datatype": "FP32", "data": [0.6, 0.4, 0.5, 0.5]}
ANNOTATION = {"task": 1, "result": [{"value": {"choices": ["a"]}}], "updated_at": "2026-01-05"}


def native(name):
    return [{"id": f"{name}{n}", "model": name} | output for n, output in enumerate(OUTPUTS)]


def completions(name):
    return [
        {"id": f"{name}{n}", "model": name, "created": NOW, "choices": [CHOICE] * n} for n in (1, 2)
    ]


def scores(name):
    shapes = [SCORES, SCORES[0], [SCORES, SCORES]]
    return [{"id": f"{name}{n}", "model": name, "out": out} for n, out in enumerate(shapes)]


def responses(name):
    response = {"id": name, "model_name": name, "outputs": [TENSOR]}
    return [response] if name == "good" else [response, {"a": response, "b": response}]


def labels(name):
    return [
        {"id": f"{name}0", "label": "x", "source": "outcome", "time": NOW},
        {"id": f"{name}4", "model": name, "correct": False},
        {"id": f"{name}-late", "label": 1, "prediction": native(name)[3] | {"id": f"{name}-late"}},
    ]


def annotations(name):
    task = {"id": 1, "data": {"id": f"{name}5"}}
    return [{"action": "ANNOTATIONS_CREATED", "annotation": [ANNOTATION], "task": [task]}]


TOPICS = {
    "native": ("predictions", {}, native),
    "logits": ("predictions", {"logits": True, "confidence_scale": 100}, native),
    "mapped": ("predictions", {"fields": {"segment": "members[*].x[0]", "time": "time"}}, native),
    "confluent": ("predictions", {"format": "confluent"}, native),
    "openai": ("predictions", {"format": "openai"}, completions),
    "logprobs": ("predictions", {"format": "openai-logprobs"}, completions),
    "classes": (
        "predictions",
        {"format": "openai-logprobs", "constants": {"classes": ["a", "b"]}},
        completions,
    ),
    "huggingface": ("predictions", {"format": "huggingface", "payload": "out"}, scores),
    "open-inference": ("predictions", {"format": "open-inference"}, responses),
    "labels": ("labels", {}, labels),
    "label-studio": ("labels", {"labels": {"format": "label-studio"}}, annotations),
}

AWKWARD = [None, True, 0, -1, 2, 0.5, 2**63, 10**400, 1e308, -1e308, 5e-324, math.nan, math.inf,
           -math.inf, "", " ", "\0", "\ud800", "²", "٣", "nan", "1e999", "9" * 5_000, "31/02/2026",
           "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", [], {}, [[]], [None], [{}],
           [[0.0]], [1e308, 1e308], {"": 1.0}]  # fmt: skip
KEYS = st.sampled_from(get_args(FieldName))
VALUES = st.sampled_from(AWKWARD) | st.recursive(
    st.sampled_from(AWKWARD) | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
HEADERS = st.lists(
    st.just(DECODED_HEADER)
    | st.tuples(st.sampled_from(["ce_id", "ce_type", "ce_time", "id"]), st.none() | st.binary()),
    max_size=2,
)


def containers(value):
    if isinstance(value, list | dict):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


@st.composite
def damaged(draw, documents, frame):
    """A valid message with a value replaced or added, with bytes spliced in, or just any bytes."""
    document = json.loads(json.dumps(draw(st.sampled_from(documents))))
    place = draw(st.sampled_from(list(containers(document))))
    if isinstance(place, dict):
        place[draw(st.sampled_from(list(place)) | KEYS)] = copy.deepcopy(draw(VALUES))
    else:
        place[draw(st.integers(0, len(place) - 1))] = draw(VALUES)
    value = frame + json.dumps(document).encode()
    damage = draw(st.sampled_from(["none", "none", "none", "splice", "all"]))
    if damage == "splice":
        at = draw(st.integers(0, len(value)))
        return value[:at] + draw(st.binary(max_size=3)) + value[at + draw(st.integers(0, 9)) :]
    return draw(st.none() | st.binary()) if damage == "all" else value


def encoded(documents, frame=b""):
    return [(frame + json.dumps(document).encode(), ()) for document in documents]


async def what_good_gets(config, role, messages):
    """The escalations and the figures of the model `good`, after a topic's messages."""
    processor = Processor(MemoryStore(), config)
    topics = [(Decoder(config.inputs, role), messages)]
    if role == "labels":
        topics.insert(
            0, (Decoder(InputSettings(), "predictions"), encoded(native("good") + native("bad")))
        )
    escalations = []
    for decoder, records in topics:
        values, headers = zip(*records, strict=True)
        batch = decoder.decode(values, range(len(values)), [NOW] * len(values), headers)
        receipt = await processor.process(batch, NOW)
        escalations += [json.loads(to_json(event)) for event in receipt.escalations]
        assert all(reject.detail.encode() for reject in receipt.rejects)
    snapshot = await evaluate(processor.store, config, NOW)
    report = json.loads(json_report.render(snapshot))
    assert b'model="good"' in exposition(snapshot)
    return [e for e in escalations if e["model"] == "good"], report["models"]["good"]


class Topic:
    def __init__(self, name):
        self.role, inputs, self.make = TOPICS[name]
        self.frame = FRAME if name == "confluent" else b""
        trusted = {"trusted": "outcome,review"}
        self.config = Settings(inputs=inputs, routing={"penalty": 9}, labels=trusted)
        self.good = encoded(self.make("good"), self.frame)
        self.alone = asyncio.run(what_good_gets(self.config, self.role, self.good))
        assert self.alone[0]

    def assert_unharmed_by(self, bad):
        mixed = bad[:4] + self.good[:1] + bad[4:8] + self.good[1:] + bad[8:]
        escalations, figures = asyncio.run(what_good_gets(self.config, self.role, mixed))
        assert (escalations, differences(figures, self.alone[1])) == (self.alone[0], [])


@pytest.mark.parametrize("name", TOPICS)
def test_no_bytes_crash_the_worker_or_affect_another_message(name):
    topic = Topic(name)
    messages = st.tuples(damaged(topic.make("bad"), topic.frame), HEADERS)

    @settings(derandomize=True, max_examples=8, deadline=None, suppress_health_check=HealthCheck)
    @given(st.lists(messages, min_size=10, max_size=10))
    def check(bad):
        topic.assert_unharmed_by(bad)

    check()


@pytest.mark.parametrize("name", TOPICS)
def test_nor_does_any_awkward_value_in_any_place(name):
    topic, bad = Topic(name), []
    for document in json.loads(json.dumps(topic.make("bad"))):
        for place in containers(document):
            keys = list(place) if isinstance(place, dict) else range(len(place))
            for key, value in product(keys, AWKWARD):
                original, place[key] = place[key], value
                fresh = topic.role == "predictions" and key != "id" and "id" in document
                bad.append(json.dumps(document | {"id": len(bad)} if fresh else document))
                place[key] = original
    topic.assert_unharmed_by([(topic.frame + text.encode(), ()) for text in bad])


CELLS = st.sampled_from(
    [json.dumps(value)[:50] for value in AWKWARD] + ['"', "", "5%", "1/2/2026", "a", "{1}", "[1,"]
)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(
    columns=st.lists(KEYS, max_size=4, unique=True),
    rows=st.lists(st.lists(CELLS, max_size=7).map(";".join), max_size=5),
    junk=st.binary(max_size=8),
)
def test_no_table_crashes_the_reader(tmp_path_factory, columns, rows, junk):
    header = dict.fromkeys(["id", "model", "confidence", *columns])
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes("\n".join([";".join(header), "good;m;0.5", *rows]).encode() + b"\n" + junk)
    batches = list(files.read([path], InputSettings()))
    assert "good" in [event["id"] for batch in batches for event in batch.predictions.events]
