"""A reviewer's script: read escalations, work out the truth, and publish it as labels.

See "Closing the loop" in docs/routing.md.
"""

import asyncio
import json
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from monitor.config import load_settings


def truth(escalation: dict) -> int:
    """Where a person would look at the `message`, the `answer` and the `context`."""
    return sum(escalation["context"]["terms"])


async def review() -> None:
    kafka = load_settings().kafka
    consumer = AIOKafkaConsumer(
        kafka.topics.escalations,
        bootstrap_servers=kafka.brokers,
        group_id=f"{kafka.group}-reviewers",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
    )
    async with consumer, AIOKafkaProducer(bootstrap_servers=kafka.brokers) as producer:
        while True:
            sent = []
            for records in (await consumer.getmany(timeout_ms=1_000)).values():
                for record in records:
                    escalation = json.loads(record.value)
                    if escalation["action"] == "abstain":  # over budget: nobody is to review it
                        continue
                    label = {"id": escalation["id"], "label": truth(escalation), "source": "review"}
                    sent.append(
                        await producer.send(kafka.topics.labels, json.dumps(label).encode())
                    )
            # Labels first, then the offset: a crash repeats a label, and a repeat changes nothing.
            await asyncio.gather(*sent)
            await consumer.commit()
            if sent:
                print(f"reviewed {len(sent)}", flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(review())
