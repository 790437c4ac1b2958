"""Everything an operator can set. Each is `REGRETLESS_<NAME>` in the environment."""

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from regretless.limits import MIB, Limits


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="REGRETLESS_", env_ignore_empty=True)

    host: str = Field("127.0.0.1", description="the address to listen on")
    port: int = Field(8000, ge=0, le=65535, description="the port; 0 takes a free one")
    database: str = Field("regretless.db", description="a SQLite path, or a postgresql:// URL")
    memory_bytes: int = Field(1024 * MIB, gt=0, description="for sessions held in memory")
