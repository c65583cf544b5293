"""The HTTP servers that a worker logs in to: a schema registry, and an OAuth token endpoint."""

from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from monitor.config.base import Secret, SettingsSection, is_web_address


def _is_one_word(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text


def _token(secret: SecretStr) -> SecretStr:
    if not _is_one_word(secret.get_secret_value()):
        raise ValueError('a token is one word of ASCII, without "Bearer"')
    return secret


def _address(url: SecretStr) -> SecretStr:
    text = url.get_secret_value()
    if not is_web_address(text) or not _is_one_word(text) or ",http" in text:
        raise ValueError("it must be one http:// or https:// address")
    return url


def _extensions(table: dict[str, str]) -> dict[str, str]:
    """RFC 7628 allows no other characters."""
    for name, value in table.items():
        if not ((name + value).isascii() and name.isalpha() and value.isprintable()):
            raise ValueError("a name may have only letters, and a value only printable ASCII")
    return table


_Url = Annotated[Secret, AfterValidator(_address)]


class SchemaRegistrySettings(SettingsSection):
    url: _Url | None = None
    """The registry's address, such as `https://registry.example.com`. With it, both input topics
    may carry Avro, Protobuf and JSON Schema."""
    username: str | None = None
    """The user name for basic authentication, or a Confluent Cloud API key."""
    password: Secret | None = None
    """The password for `username`, or the API key's secret."""
    token: Annotated[Secret, AfterValidator(_token)] | None = None
    """A bearer token, in place of `username` and `password`."""
    ca_file: Path | None = None
    """A PEM file of the authorities to trust in place of the system's."""
    cert_file: Path | None = None
    """A client certificate, in PEM."""
    key_file: Path | None = None
    """The unencrypted key for `cert_file`, in PEM."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        url = self.url.get_secret_value() if self.url else ""
        if not url and any(self.model_dump().values()):
            raise ValueError("url is needed")
        if bool(self.username) != bool(self.password):
            raise ValueError("username and password must be set together")
        if self.token and self.username:
            raise ValueError("set either token, or username and password")
        if (self.ca_file or self.cert_file) and urlsplit(url).scheme != "https":
            raise ValueError("ca_file and cert_file need an https:// url")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


class OAuthSettings(SettingsSection):
    token_url: _Url | None = None
    """The identity provider's token endpoint."""
    client_id: str | None = None
    """The client's id at the identity provider."""
    client_secret: Secret | None = None
    """The client's secret."""
    scope: str | None = None
    """The scopes to ask for, separated by spaces."""
    audience: str | None = None
    """The audience to ask for, if the provider needs one."""
    extensions: Annotated[dict[str, str], AfterValidator(_extensions)] = Field(default_factory=dict)
    """SASL extensions to send with the token, such as Confluent Cloud's `logicalCluster`. Names
    keep their case in a file, and in the environment if the whole table is given as JSON."""
    ca_file: Path | None = None
    """A PEM file of the authorities to trust for `token_url`, in place of the system's."""
