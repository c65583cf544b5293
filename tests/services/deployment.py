"""Real `monitor worker` processes, with topics, a group and a Redis prefix of their own."""

import json
import os
import uuid
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.services import forking
from tests.services.forking import MONITOR
from tests.services.process import Server, http_get, wait_for
from tests.services.released import released

TOPICS = ("predictions", "labels", "escalations", "alerts", "dead_letters")


def default_program():
    """The checkout's `monitor`, or the last release's with CONFIDENCE_MONITOR_RELEASED=1."""
    return released().monitor if os.environ.get("CONFIDENCE_MONITOR_RELEASED") == "1" else MONITOR


class Deployment:
    """Settings are keywords in the environment's form: `routing__penalty=10`.

    `config` is the text of a TOML file. Use it as a context manager, which ends its workers.
    """

    def __init__(self, folder, kafka, redis_url, config="", program=None, **settings):
        self.name = f"t{uuid.uuid4().hex[:10]}"
        self.folder = Path(folder) / self.name
        self.folder.mkdir(parents=True)
        self.config = self.folder / "monitor.toml"
        self.config.write_text(config)
        self.kafka = kafka
        self.program = program or default_program()
        self.topics = {role: f"{self.name}.{role}" for role in TOPICS}
        self.workers = []
        self.settings = {
            "kafka__brokers": kafka.brokers,
            "kafka__group": self.name,
            "kafka__partitions": 4,
            "kafka__session_timeout": 6,
            **{f"kafka__topics__{role}": topic for role, topic in self.topics.items()},
            "redis__url": redis_url,
            "redis__prefix": self.name,
            "worker__evaluate_every": 1,
            **settings,
        }

    def environment(self, **settings):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("MONITOR_")}
        return inherited | {
            f"MONITOR_{key.upper()}": value if isinstance(value, str) else json.dumps(value)
            for key, value in (self.settings | settings).items()
        }

    def worker(self, wait=True, **settings):
        """Start a worker, and by default wait until it is ready."""
        worker = Worker(self, self.folder / f"worker-{len(self.workers)}", settings)
        self.workers.append(worker)
        return worker.start(wait)

    def run(self, *arguments, check=True, **settings):
        """Run another `monitor` command against this deployment."""
        command = [self.program, *arguments, "--config", self.config]
        done = forking.run(command, self.folder, self.environment(**settings))
        assert not check or done.returncode == 0, done.stderr
        return done

    def report(self, *arguments):
        return json.loads(self.run("report", "--json", *arguments).stdout)

    def produce(self, role, events, **options):
        """Publish dicts as JSON, and bytes or None as they are."""
        values = [json.dumps(e).encode() if isinstance(e, dict) else e for e in events]
        self.kafka.produce(self.topics[role], values, **options)

    def read(self, role):
        """The JSON events on one of the topics."""
        return [json.loads(record.value) for record in self.kafka.read(self.topics[role])]

    def drain(self, timeout=120):
        """Wait until the group has committed all that the input topics hold."""
        ends = self.kafka.end_offsets(self.topics["predictions"], self.topics["labels"])

        def done():
            committed = self.kafka.committed(self.name)
            return all(committed.get(partition, 0) >= end for partition, end in ends.items())

        try:
            wait_for(done, "the workers to catch up", timeout, every=0.5)
        except TimeoutError as error:
            for worker in self.workers:
                error.add_note(f"{worker.folder.name}:\n{worker.log[-3000:]}")
            raise

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for worker in self.workers:
            worker.kill()


class Worker(Server):
    def __init__(self, deployment, folder, settings):
        super().__init__(folder)
        self.deployment = deployment
        self.address = f"127.0.0.1:{self.port}"
        self.environment = deployment.environment(**{"http__port": self.port, **settings})

    def command(self):
        return [self.deployment.program, "worker", "--config", self.deployment.config]

    def ready(self):
        return self.get("/readyz")[0] == 200

    def get(self, path):
        """The status and the text of one of the worker's pages."""
        return http_get(f"http://{self.address}{path}")

    def metric(self, name, **labels):
        """The sum of the samples with this name and these labels."""
        status, text = self.get("/metrics")
        assert status == 200, text
        # Parsing is slow, and tests ask many times a second.
        lines = "".join(line for line in text.splitlines(True) if line.startswith(name))
        return sum(
            sample.value
            for family in text_string_to_metric_families(lines)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )
