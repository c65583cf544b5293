"""`make services`: Kafka and Redis where a worker with default settings looks for them."""

import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.services import Kafka, Missing, Redis
from tests.services.process import listening

KAFKA_PORT, REDIS_PORT = 9092, 6379


def main():
    for port in (KAFKA_PORT, REDIS_PORT):
        if listening(port):
            sys.exit(f"Port {port} is in use: stop what is listening there first.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting Kafka and Redis. The first run fetches them.", flush=True)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="monitor-services-") as folder,
        Redis(Path(folder, "redis"), REDIS_PORT) as redis,
        Kafka(Path(folder, "kafka"), KAFKA_PORT) as kafka,
    ):
        print(f"Kafka is at {kafka.brokers}, and Redis at {redis.url}.")
        print("Run `.venv/bin/monitor worker` in another terminal.")
        print("Ctrl-C stops both and discards their data.", flush=True)
        while kafka.running and redis.running:
            time.sleep(1)
        sys.exit((redis if kafka.running else kafka).log[-2000:])


if __name__ == "__main__":
    try:
        main()
    except Missing as error:
        sys.exit(str(error))
