"""The least that any such worker must do: aiokafka's `getmany`, and the product's validation."""

import asyncio

from aiokafka import AIOKafkaConsumer

from benchmarks.speed.peers import Run
from monitor.events import LABEL, PREDICTION


async def main(run):
    validators = {
        run.predictions: PREDICTION.validator.validate_json,
        run.labels: LABEL.validator.validate_json,
    }
    async with AIOKafkaConsumer(
        *validators,
        bootstrap_servers=run.brokers,
        group_id=run.group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        max_partition_fetch_bytes=2 * 2**20,
    ) as consumer:
        while True:
            fetched = await consumer.getmany(timeout_ms=200, max_records=2_000)
            for partition, records in fetched.items():
                validate = validators[partition.topic]
                for record in records:
                    validate(record.value)
                run.consumed(len(records))


if __name__ == "__main__":
    asyncio.run(main(Run()))
