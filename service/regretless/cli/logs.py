"""The server's log: a JSON object a line, or plain lines for a person at a terminal."""

import logging
import sys
from typing import Any

import orjson

from regretless.features.values import iso_time
from regretless.server.settings import Settings


class JsonLines(logging.Formatter):
    """A record's `extra={"facts": {...}}` become members of its object."""

    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, Any] = {
            "time": iso_time(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _valid(record.getMessage()),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            entry["exception"] = _valid(self.formatException(record.exc_info))
        return orjson.dumps(entry).decode()


class PlainLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        facts = (f" {name}={value!r}" for name, value in getattr(record, "facts", {}).items())
        level = "" if record.levelno == logging.INFO else f"{record.levelname}: "
        return f"{self.formatTime(record, '%H:%M:%S')} {level}{record.message}{''.join(facts)}"


def configure(settings: Settings) -> None:
    plain = settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(PlainLines() if plain else JsonLines())
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("regretless").setLevel(level)
    logging.captureWarnings(True)


def _valid(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
