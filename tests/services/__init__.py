"""Real servers on loopback, for the tests, the benchmarks and `make services`."""

from tests.services.cluster import RedisCluster
from tests.services.deployment import Deployment, Worker
from tests.services.home import Missing
from tests.services.kafka import Kafka
from tests.services.process import Server, free_port, http_get, wait_for
from tests.services.proxy import Proxy
from tests.services.servers import Alertmanager, Prometheus, Redis, Valkey
from tests.services.tools import tool

__all__ = [
    "Alertmanager",
    "Deployment",
    "Kafka",
    "Missing",
    "Prometheus",
    "Proxy",
    "Redis",
    "RedisCluster",
    "Server",
    "Valkey",
    "Worker",
    "free_port",
    "http_get",
    "tool",
    "wait_for",
]
