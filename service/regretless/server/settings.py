"""Everything an operator can set. Each is `REGRETLESS_<NAME>` in the environment."""

import re
from typing import Literal

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from regretless.features.embeddings import DEFAULT_MODEL
from regretless.limits import MIB, Limits


class LimitSettings(BaseSettings, Limits):
    """The limits alone, for a command that checks a file as the server would."""

    model_config = SettingsConfigDict(
        env_prefix="REGRETLESS_", env_ignore_empty=True, hide_input_in_errors=True
    )


class Settings(LimitSettings):
    host: str = Field("127.0.0.1", description="the address to listen on")
    port: int = Field(8000, ge=0, le=65535, description="the port; 0 takes a free one")
    database: str = Field(
        "regretless.db", repr=False, description="a SQLite path, or a postgresql:// URL"
    )
    database_timeout_seconds: float = Field(
        15, ge=0.1, le=86_400, description="how long PostgreSQL may be silent"
    )
    memory_bytes: int = Field(1024 * MIB, gt=0, description="for sessions held in memory")
    embedding_model: str = Field(
        DEFAULT_MODEL,
        description="for features.embed: hub names or folders, with commas",
    )
    api_keys: SecretStr = Field(SecretStr(""), description="keys that may do anything")
    read_keys: SecretStr = Field(SecretStr(""), description="keys that may change nothing")
    no_auth: bool = Field(False, description="listen beyond loopback although there are no keys")
    allowed_hosts: str = Field("", description="names besides loopback's to answer to with no keys")
    drain_seconds: int = Field(20, ge=0, description="for requests to finish after SIGTERM")
    log_format: Literal["auto", "json", "text"] = Field("auto", description="auto: by the terminal")
    log_level: Literal["info", "warning", "error"] = Field("info", description="the least logged")
    access_log: bool = Field(False, description="log every request")
    quality_gauges: int = Field(
        0, ge=0, le=1000, description="sessions, latest first, whose quality /metrics shows"
    )

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, port: object) -> object:
        """Kubernetes sets REGRETLESS_PORT=tcp://... where a Service is named regretless."""
        return cls.model_fields["port"].default if str(port).startswith("tcp://") else port

    @field_validator("api_keys", "read_keys")
    @classmethod
    def _keys_fit_a_header(cls, keys: SecretStr) -> SecretStr:
        text = keys.get_secret_value()
        if text and not (_items(text) and all(re.fullmatch("[!-~]+", key) for key in _items(text))):
            raise ValueError("give keys of ASCII letters, digits and signs, separated by commas")
        return keys

    @property
    def keys(self) -> dict[str, bool]:
        """Whether each key may write."""
        reading = dict.fromkeys(_items(self.read_keys.get_secret_value()), False)
        return reading | dict.fromkeys(_items(self.api_keys.get_secret_value()), True)

    @property
    def hosts(self) -> frozenset[str]:
        return frozenset(host.strip("[]") for host in _items(self.allowed_hosts.lower()))


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
