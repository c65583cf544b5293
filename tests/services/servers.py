"""Redis, Valkey, Prometheus and Alertmanager."""

import json
from urllib.parse import urlencode

import redis

from tests.services.process import Server, http_get
from tests.services.tools import tool


class Redis(Server):
    """Writes a snapshot only when told to, and loads it when it starts."""

    program = "redis-server"

    def __init__(self, folder, port=None, options=()):
        super().__init__(folder, port)
        self.options = options
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        local = ["--bind", "127.0.0.1", "--port", self.port, "--dir", self.folder, "--save", ""]
        return [tool(self.program), *local, *self.options]

    def ready(self):
        return super().ready() and "Ready to accept" in self.log.rpartition(" is starting")[2]

    def client(self):
        return redis.Redis.from_url(self.url, socket_timeout=120)  # SAVE can take a while


class Valkey(Redis):
    program = "valkey-server"


class _Web(Server):
    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"http://{self.address}"

    def ready(self):
        return http_get(f"{self.url}/-/ready")[0] == 200

    def api(self, path, **parameters):
        status, body = http_get(f"{self.url}{path}?{urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)


class Prometheus(_Web):
    """Scrapes `targets` (each `host:port`) every second. `config` adds to or replaces that."""

    def __init__(self, folder, targets=(), job="monitor", rule_files=(), config=None):
        super().__init__(folder)
        self.config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(path) for path in rule_files],
            "scrape_configs": [{"job_name": job, "static_configs": [{"targets": list(targets)}]}],
            **(config or {}),
        }

    def command(self):
        (self.folder / "prometheus.yml").write_text(json.dumps(self.config))
        return [
            tool("prometheus"),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={self.address}",
        ]

    def query(self, expression):
        """An instant query's series, each as its labels and its value."""
        result = self.api("/api/v1/query", query=expression)["data"]["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]


class Alertmanager(_Web):
    """`config` is a dict, or the text of a configuration file."""

    def __init__(self, folder, config):
        super().__init__(folder)
        self.config = config if isinstance(config, str) else json.dumps(config)

    def command(self):
        (self.folder / "alertmanager.yml").write_text(self.config)
        return [
            tool("alertmanager"),
            "--config.file=alertmanager.yml",
            "--storage.path=data",
            "--cluster.listen-address=",
            f"--web.listen-address={self.address}",
        ]

    def alerts(self):
        return self.api("/api/v2/alerts")
