"""Seeded traffic: 20% of predictions get a label on the labels topic, and 2% are escalated."""

import asyncio
import json
import random
import time
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from aiokafka import AIOKafkaProducer

KINDS = {"ensembles": "5×10 ensembles", "llm": "LLM confidences"}
LABEL_EVERY, ESCALATE_EVERY = 5, 50
MEMBERS, CLASSES = 5, 10
PARTITIONS = 4
SEGMENTS_PER_MODEL = 20

#: Distinct model outputs. Each event takes one of them, with an id and a time of its own.
_OUTPUTS = 20_000
#: Events a second, as the times in a backlog have it.
_PACE = 5_000


class Output(NamedTuple):
    fields: bytes
    truth: bytes
    correct: bool


@dataclass(frozen=True)
class Traffic:
    kind: str  # "ensembles" or "llm"
    size: int
    streams: int = 1
    labelled: bool = True
    #: Whether each prediction has four tags, of which one is a user's id.
    tagged: bool = False

    @property
    def labels(self):
        return len(range(0, self.size, LABEL_EVERY)) if self.labelled else 0

    @property
    def messages(self):
        return self.size + self.labels

    @property
    def escalations(self):
        return sum(map(escalates, range(self.size)))

    @property
    def correct(self):
        outputs = _outputs(self.kind)
        return sum(outputs[n % _OUTPUTS].correct for n in range(0, self.size, LABEL_EVERY))

    def outputs(self):
        return islice(cycle(_outputs(self.kind)), self.size)

    def requests(self, seed=0):
        """Each with a UUID of its own, and a stream picked at random."""
        rng = random.Random(seed)
        names = [stream_names(number) for number in range(self.streams)]
        streams = [
            (f"{model}/{segment}".encode(), json_fields(model=model, segment=segment))
            for model, segment in names
        ]
        for number, output in enumerate(self.outputs()):
            key, stream = rng.choice(streams)
            id = _uuid(rng)
            fields = b"%b,%b" % (output.fields, _tags(number)) if self.tagged else output.fields
            prediction = b'{"id":"%b",%b,%b,"time":' % (id, stream, fields)
            label = None
            if self.labelled and number % LABEL_EVERY == 0:
                label = b'{"id":"%b","label":%b}' % (id, output.truth)
            yield Request(key, prediction, label)

    def publish(self, brokers, topics):
        """Write it all as a backlog whose times end now."""

        async def run():
            start = time.time() - self.size / _PACE
            async with producer(brokers) as client:
                predictions = Writer(client, topics["predictions"])
                labels = Writer(client, topics["labels"])
                for number, request in enumerate(self.requests()):
                    predictions.add(request.key, request.at(start + number / _PACE))
                    if request.label:
                        labels.add(request.key, request.label)
                    if number % 4_000 == 3_999 or number == self.size - 1:
                        await asyncio.gather(predictions.flush(), labels.flush())

        asyncio.run(run())


class Request(NamedTuple):
    key: bytes
    opening: bytes
    label: bytes | None

    def at(self, when):
        """The prediction, made at this time."""
        return b"%b%.6f}" % (self.opening, when)


def producer(brokers):
    return AIOKafkaProducer(bootstrap_servers=brokers, max_batch_size=1_000_000)


class Writer:
    """Deals messages to a topic's partitions in whole record batches, which is far cheaper."""

    def __init__(self, client, topic):
        self._client, self._topic = client, topic
        self._messages = []
        self._turn = 0

    def add(self, key, value):
        self._messages.append((key, value))

    async def flush(self):
        messages, self._messages = self._messages, []
        sent = []
        for start in range(min(PARTITIONS, len(messages))):
            batch = self._client.create_batch()
            for key, value in messages[start::PARTITIONS]:
                if batch.append(key=key, value=value, timestamp=None) is None:
                    raise ValueError("too many messages for one batch")
            self._turn = (self._turn + 1) % PARTITIONS
            sent.append(await self._client.send_batch(batch, self._topic, partition=self._turn))
        await asyncio.gather(*sent)


def stream_names(number):
    model, segment = divmod(number, SEGMENTS_PER_MODEL)
    return f"model-{model}", f"tenant-{segment}"


def escalates(number):
    """Steps through the places in each fifty, so that escalations are labelled as others are."""
    block, place = divmod(number % _OUTPUTS, ESCALATE_EVERY)
    return place == block % ESCALATE_EVERY


@cache
def _outputs(kind):
    rng, make = np.random.default_rng(0), {"ensembles": _ensemble, "llm": _llm}[kind]
    return [make(rng, escalates(number)) for number in range(_OUTPUTS)]


def _ensemble(rng, unsure):
    top, rival = rng.choice(CLASSES, 2, replace=False).tolist()
    level = 0.35 if unsure else 1 - 0.35 * rng.beta(1, 2.5)
    confidences = np.clip(level + rng.normal(0, 0.02, MEMBERS), 0.3 if unsure else 0.62, 0.9995)
    members = np.zeros((MEMBERS, CLASSES))
    others = [place for place in range(CLASSES) if place != top]
    spread = rng.dirichlet(np.full(CLASSES - 1, 3 if unsure else 0.5), MEMBERS)
    members[:, others] = spread * (1 - confidences[:, None])
    members[:, top] = confidences
    correct = rng.random() < level
    fields = json_fields(members=members.round(6).tolist())
    return Output(fields, b"%d" % (top if correct else rival), correct)


def _llm(rng, unsure):
    confidence = round(rng.uniform(0.05, 0.45) if unsure else 1 - 0.45 * rng.beta(1, 2.5), 2)
    answer, correct = f"Answer {rng.integers(10_000)}", rng.random() < confidence
    truth = json.dumps(answer if correct else "Another").encode()
    return Output(json_fields(answer=answer, confidence=confidence), truth, correct)


def _tags(number):
    lang, region = ("en", "de", "fr", "ja", "pt")[number % 5], ("eu", "us", "ap")[number % 3]
    user = f"u{number * 7_919 % 100_003}"
    return json_fields(
        tags={"lang": lang, "client": f"5.{number % 7}", "region": region, "user": user}
    )


def json_fields(**fields):
    return json.dumps(fields, separators=(",", ":"))[1:-1].encode()


def _uuid(rng):
    x = b"%032x" % rng.getrandbits(128)
    return b"-".join((x[:8], x[8:12], x[12:16], x[16:20], x[20:]))
