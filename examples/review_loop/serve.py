"""Serving code: decide whether to hold each answer back, and publish every prediction.

The stand-in model adds two numbers. It says 95% on large sums, and gets 70% of them right.
See "Closing the loop" in docs/routing.md.
"""

import argparse
import asyncio
import json
import random
import uuid
from collections import Counter

from aiokafka import AIOKafkaProducer

from monitor.client import decide, fetch_policy
from monitor.config import load_settings

REQUESTS_A_SECOND = 200


def predict() -> dict:
    limit, stated, accuracy = random.choice([(100, 0.99, 0.99), (10_000, 0.95, 0.7)])
    terms = [random.randrange(limit), random.randrange(limit)]
    return {
        "id": uuid.uuid4().hex,
        "model": "adder",
        "answer": sum(terms) + (random.random() > accuracy),
        "confidence": stated,
        "context": {"terms": terms},
    }


async def serve(policy_url: str, seconds: int) -> None:
    kafka = load_settings().kafka
    policy = await asyncio.to_thread(fetch_policy, policy_url)
    async with AIOKafkaProducer(bootstrap_servers=kafka.brokers) as producer:
        for _ in range(seconds):
            asked, held, worth = Counter(), Counter(), {}
            for _ in range(REQUESTS_A_SECOND):
                prediction = predict()
                decision = decide(policy, prediction)
                # Here a real service would reply, unless `decision.hold`.
                await producer.send(kafka.topics.predictions, json.dumps(prediction).encode())
                asked[decision.confidence] += 1
                held[decision.confidence] += decision.hold
                worth[decision.confidence] = decision.calibrated_confidence
            lines = (
                f"{c} is worth {worth[c]:.2f}: held {held[c]}/{asked[c]}" for c in sorted(asked)
            )
            print(*lines, sep=" | ", flush=True)
            await asyncio.sleep(1)
            try:
                policy = await asyncio.to_thread(fetch_policy, policy_url)
            except OSError as error:
                print(f"keeping the last policy: {error}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", default="http://127.0.0.1:6066/policy")
    parser.add_argument("--seconds", type=int, default=30)
    arguments = parser.parse_args()
    asyncio.run(serve(arguments.policy, arguments.seconds))
