"""Where Kafka and Redis are, where the worker listens, and how it paces itself."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from monitor.config.base import Secret, SettingsSection, Span
from monitor.config.logins import OAuthSettings

Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]

_BROKER = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?")
_WEB_ADDRESS = re.compile(rf"https?://{_BROKER.pattern}(?:/[^\s?#]*)?")


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value


class TopicSettings(SettingsSection):
    predictions: Topic = "monitor.predictions"
    """The topic that predictions are read from."""
    labels: Topic = "monitor.labels"
    """The topic that labels are read from."""
    escalations: Topic = "monitor.escalations"
    """The topic that escalations are sent to."""
    alerts: Topic = "monitor.alerts"
    """The topic that drift alerts are sent to."""
    dead_letters: Topic = "monitor.dead-letters"
    """The topic that refused messages are sent to."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        names = list(self.model_dump().values())
        if len(set(names)) < len(names):
            raise ValueError("each of the five topics needs a name of its own")
        return self


class KafkaSettings(SettingsSection):
    brokers: Annotated[str, BeforeValidator(_joined)] = "127.0.0.1:9092"
    """The brokers' `host:port`, separated by commas or, in a file, as a list."""
    group: str = Field("monitor", min_length=1, max_length=249)
    """The consumer group. Give each `redis.prefix` one group of its own."""
    topics: TopicSettings = TopicSettings()
    """The five topics' names, which must all differ. A worker creates any that are missing."""
    partitions: int = Field(4, gt=0)
    """The number of partitions for a topic that has to be created."""
    replication: int | None = Field(None, gt=0)
    """The replication factor for a topic that has to be created. Unset, the broker decides."""
    start_from: Literal["earliest", "latest"] = "earliest"
    """Where a new deployment starts reading. `latest` skips what the topics hold when its first
    worker starts. Partitions that are added later are always read from their start."""
    session_timeout: Span = 30
    """How long a dead worker's partitions wait before another worker takes them."""
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "none"
    """How the messages that the monitor writes are compressed. It always reads every kind."""

    tls: bool = False
    """Connect with TLS, and verify the broker's certificate and host name."""
    ca_file: Path | None = None
    """A PEM file of the authorities to trust in place of the system's. It needs `tls`."""
    cert_file: Path | None = None
    """A client certificate, in PEM. It needs `tls`."""
    key_file: Path | None = None
    """The unencrypted key for `cert_file`, in PEM."""
    sasl_mechanism: Mechanism | None = None
    """How to log in. `OAUTHBEARER` needs `oauth`, `AWS_MSK_IAM` needs `aws_region` and `tls`, and
    the others need `username` and `password`."""
    username: str | None = None
    """The SASL user name."""
    password: SecretStr | None = None
    """The SASL password."""
    oauth: OAuthSettings = OAuthSettings()
    """Where `OAUTHBEARER` gets its tokens, with OIDC client credentials."""
    aws_region: str | None = Field(None, pattern=r"^[a-z0-9-]+$")
    """The MSK cluster's region, such as `eu-west-1`. The credentials are found as AWS's tools
    find them."""

    @field_validator("brokers")
    @classmethod
    def _addresses(cls, brokers: str) -> str:
        addresses = [part.strip().removeprefix("kafka://") for part in brokers.split(",")]
        for address in addresses:
            if not (match := _BROKER.fullmatch(address)) or int(match[1] or 0) > 65_535:
                raise ValueError("brokers are host:port, separated by commas")
        return ",".join(addresses)

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        mechanism, oauth = self.sasl_mechanism, self.oauth
        if mechanism != "OAUTHBEARER" and oauth != OAuthSettings():
            raise ValueError('oauth needs sasl_mechanism = "OAUTHBEARER"')
        if mechanism != "AWS_MSK_IAM" and self.aws_region:
            raise ValueError('aws_region needs sasl_mechanism = "AWS_MSK_IAM"')
        if mechanism == "OAUTHBEARER":
            if not (oauth.token_url and oauth.client_id and oauth.client_secret):
                raise ValueError(f"{mechanism} needs oauth.token_url, client_id and client_secret")
        elif mechanism == "AWS_MSK_IAM":
            if not (self.aws_region and self.tls):
                raise ValueError(f"{mechanism} needs aws_region, and tls = true")
        elif any(sasl := (mechanism, self.username, self.password)) and not all(sasl):
            raise ValueError("sasl_mechanism, username and password must be set together")
        else:
            return self
        if self.username or self.password:
            raise ValueError(f"{mechanism} takes no username or password")
        return self

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("ca_file and cert_file need tls = true")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


class RedisSettings(SettingsSection):
    url: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    """Redis's address, with any user name and password. Use `rediss://` for TLS."""
    prefix: str = Field("monitor", pattern=r"^[\w.:-]{1,64}$")
    """Keeps deployments apart in one Redis. Up to 64 letters, digits and `_.:-`."""
    cluster: bool = False
    """Whether `url` names a node of a Redis Cluster."""
    shards: int | None = Field(None, ge=1, le=256)
    """How many shards a new store has. Unset, it is one for each primary. Only `monitor migrate`
    can change it later."""


class HttpSettings(SettingsSection):
    host: str = "127.0.0.1"
    """The address to listen on. Off loopback, whatever takes or shows requests needs `token` or
    `identity_header`. Figures, metrics and the policy never ask for a login."""
    port: int = Field(6066, ge=0, le=65_535)
    """The port to listen on. With 0, the worker takes a free port and logs it."""
    token: Secret | None = Field(None, min_length=1)
    """The bearer token for the API. A browser gives it as the password, with any user name. Once
    it is set, it is needed on loopback too."""
    identity_header: str | None = Field(None, pattern=r"^[A-Za-z0-9-]+$")
    """The header in which an authenticating proxy names the user, such as `X-Forwarded-Email`.
    Whoever sends it is let in, so only the proxy must be able to reach the port."""
    public_url: str | None = None
    """Where people open the report, such as `https://monitor.example.com`. Notifications link to
    it, and a proxy's requests must have its host."""

    @field_validator("public_url")
    @classmethod
    def _web_address(cls, url: str | None) -> str | None:
        if url is not None and not _WEB_ADDRESS.fullmatch(url):
            raise ValueError("must be like https://monitor.example.com, with no login or query")
        return url and url.rstrip("/")

    @model_validator(mode="after")
    def _proxy_has_an_address(self) -> Self:
        if self.identity_header and not self.public_url:
            raise ValueError("identity_header needs public_url")
        return self


class WorkerSettings(SettingsSection):
    batch_size: int = Field(10_000, gt=0, le=50_000)
    """The most messages in one batch. A worker never waits for a batch to fill."""
    commit_size: int = Field(2_800, ge=100, le=100_000)
    """Batches are cut to about this many requests for each shard, and fewer if they span many
    streams. Redis serves nobody else during a commit. Raising it saves the workers' CPU."""
    evaluate_every: Span = 5
    """How often figures, the routing policy and drift are refreshed. A refresh that would take
    over 10% of a CPU runs less often, and so may one that would take over 3% during a backlog."""
    stall_timeout: Span = 120
    """How long a partition may make no progress before `/healthz` fails."""
    rebuild: Literal["horizon", "everything"] = "horizon"
    """How far back to read when Redis has lost its state: `join.horizon`, or everything in
    Kafka."""
    on_recreated_topic: Literal["stop", "restart", "continue"] = "stop"
    """What a worker does when an input log is shorter than what was counted. `restart` reads a
    recreated topic from its start, and `continue` goes on from the end of a log that was cut
    short."""
    max_failures_per_hour: int = Field(10, ge=0)
    """How many messages that make the monitor itself fail are dead-lettered, for each hour of their
    timestamps. One more stops the worker. All workers share the count."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe messages that are logged."""
