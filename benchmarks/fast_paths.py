"""How much more CPU it takes to decode and count with each fast path switched off.

Run with `python -m benchmarks.fast_paths`. It exits non-zero if some fast path saves under 3% on
every kind of traffic, and so should go.
"""

import asyncio
import gc
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from benchmarks.schema_registry import in_avro
from benchmarks.speed.named_classes import NamedTraffic
from benchmarks.speed.traffic import Traffic
from monitor.config import Settings
from monitor.inputs import files
from monitor.inputs.messages.decoder import Decoder
from monitor.inputs.registry import avro
from monitor.inputs.registry.client import SchemaText
from monitor.kafka import internals
from monitor.offline.replay import Replay
from monitor.processor import Processor
from monitor.store import MemoryStore
from tests.fast_paths import FAST_PATHS, without
from tests.services.stand_ins import SchemaRegistry

SETTINGS = Settings()
SIZE, ROUNDS, WORTH = 20_000, 9, 0.03


def messages(traffic, labels_first=False, alike=True):
    """Four fetches of predictions and four of labels, as a broker would send them.

    Unless they are `alike`, every third prediction has a version.
    """
    now, requests = time.time(), list(traffic.requests())
    predictions = [request.at(now) for request in requests]
    if not alike:
        predictions[::3] = [b'{"version":"2",' + value[1:] for value in predictions[::3]]
    labels = [request.label for request in requests if request.label]
    fetches = [
        (role, record_batch(values[part::4]))
        for role, values in (("predictions", predictions), ("labels", labels))
        for part in range(4)
    ]

    def batches():
        for role, fetch in reversed(fetches) if labels_first else fetches:
            options = [], 0, None, None, True, READ_COMMITTED
            records = list(
                internals._BareRecords(TopicPartition(role, 0), MemoryRecords(fetch), *options)
            )
            values, stamps = [r.value for r in records], [r.timestamp / 1000 for r in records]
            decoder = Decoder(SETTINGS.inputs, role, packs=True, in_columns=True)
            yield decoder.decode(values, range(len(values)), stamps)

    return batches


def avro_ensembles():
    """The codec is made anew for each run, since its fast path is chosen then."""
    with SchemaRegistry() as registry:
        traffic = in_avro(Traffic("ensembles", SIZE), "double", registry)
    values = [request.at(time.time()) for request in traffic.requests()]
    texts = [SchemaText("", registry.schemas[0]["schema"])]

    def batches():
        codecs = {traffic.schemas[0].frame: avro.codec(texts)}
        decoder = Decoder(SETTINGS.inputs, "predictions", packs=True)
        yield decoder.decode(values, range(SIZE), [time.time()] * SIZE, None, codecs)

    return batches


def record_batch(values):
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 2**30)
    for offset, value in enumerate(values):
        builder.append(offset, None, None, value, [])
    return bytes(builder.build())


def table(folder):
    """A CSV file in which ten models answer each id."""
    path, rng = Path(folder, "shared_ids.csv"), np.random.default_rng(0)
    rows = [f"{n // 10},m{n % 10},{c:.2f},{c > 0.5}\n" for n, c in enumerate(rng.random(SIZE))]
    path.write_text("id,model,confidence,correct\n" + "".join(rows))
    return lambda: files.read([path], SETTINGS.inputs)


def free_text(folder):
    """A CSV file of answers that seldom repeat, a third of which are wrong."""
    path = Path(folder, "free_text.csv")
    rows = [f"{n},m,0.7,answer {n},answer {n + (n % 3 == 0)}\n" for n in range(SIZE)]
    path.write_text("id,model,confidence,answer,label\n" + "".join(rows))
    return lambda: files.read([path], SETTINGS.inputs)


def sparse(folder):
    """A CSV file of a few requests an hour, for three weeks."""
    path = Path(folder, "sparse.csv")
    rows = [f"{n},m,{1_700_000_000 + n * 1_200},0.8,{n % 5 > 0}\n" for n in range(1_500)]
    path.write_text("id,model,time,confidence,correct\n" + "".join(rows))
    return lambda: files.read([path], SETTINGS.inputs)


async def cpu_seconds(batches):
    """Files that have times are replayed, and all else is counted as a worker would."""
    processor, began = Processor(MemoryStore(), SETTINGS, escalates=False), time.process_time()
    if isinstance(given := batches(), files.Reading) and given.timed:
        await Replay(SETTINGS, escalates=False, watches=False).feed_all(given)
    else:
        for batch in given:
            await processor.process(batch, time.time())
    return time.process_time() - began


def extra_cost(name, batches):
    """The median over pairs of runs, so that the machine's changes of speed cancel."""
    ratios = []
    for _ in range(ROUNDS):
        pair = []
        for context in (without(name), nullcontext()):
            with context:
                pair.append(asyncio.run(cpu_seconds(batches)))
        ratios.append(pair[0] / pair[1])
    return np.median(ratios) - 1


def main():
    gc.set_threshold(100_000)
    unearned = []
    with tempfile.TemporaryDirectory() as folder:
        kinds = {
            "ensembles": messages(Traffic("ensembles", SIZE)),
            "LLM": messages(Traffic("llm", SIZE)),
            "LLM, with tags": messages(Traffic("llm", SIZE, tagged=True)),
            "unlike": messages(Traffic("ensembles", SIZE), alike=False),
            "backlog": messages(Traffic("llm", SIZE), labels_first=True),
            "new names": messages(NamedTraffic("llm", SIZE // 4, fixed=False)),
            "Avro": avro_ensembles(),
            "CSV": table(folder),
            "free text": free_text(folder),
            "sparse": sparse(folder),
        }
        print(f"{'CPU time without':40}", *(f"{kind:>10}" for kind in kinds))
        for name in FAST_PATHS:
            costs = [extra_cost(name, batches) for batches in kinds.values()]
            print(f"{name:40}", *(f"{cost:+10.0%}" for cost in costs), flush=True)
            unearned += [name] * bool(max(costs) < WORTH)
    if unearned:
        sys.exit(f"Not worth their code: {', '.join(unearned)}")


if __name__ == "__main__":
    main()
