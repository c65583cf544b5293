"""Where Kafka and Redis are, and where the worker listens."""

from pydantic import Field, SecretStr

from monitor.config.base import Section


class Kafka(Section):
    brokers: str = "127.0.0.1:9092"


class Redis(Section):
    url: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    prefix: str = Field("monitor", pattern=r"^[\w.:-]{1,64}$")


class Http(Section):
    host: str = "127.0.0.1"
    port: int = Field(6066, ge=0, le=65_535)
