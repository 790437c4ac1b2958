"""Prometheus gauges of the recent quality of the sessions that changed last.

They are read from the sessions' rows, so a scrape loads no model and every replica agrees.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

import orjson
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from regretless.server.store.records import SessionRow
from regretless.server.store.store import Store

_GAUGES = {
    "value": ("quality", "The metric over a session's recent rounds"),
    "baseline": ("baseline", "The same metric for the baseline"),
    "rounds": ("recent_rounds", "How many rounds those cover"),
    "drifting": ("drifting", "1 if those rounds raised a drift alarm"),
    "warnings": ("warnings", "Warnings in the session's report"),
}


@dataclass
class _Gauges:
    rows: list[SessionRow]

    def collect(self) -> Iterator[Metric]:
        known = {row.identity.name: orjson.loads(row.quality or b"null") for row in self.rows}
        for key, (suffix, meaning) in _GAUGES.items():
            labels = "session", "metric"
            family = GaugeMetricFamily(f"regretless_session_{suffix}", meaning, labels=labels)
            for name, quality in known.items():
                if quality and quality[key] is not None:
                    family.add_metric((name, quality["metric"]), float(quality[key]))
            yield family


async def quality_gauges(store: Store, sessions: int) -> bytes:
    """The gauges of up to this many sessions, in Prometheus's text format."""
    if not sessions:
        return b""
    rows = await store.read(lambda reader: reader.sessions("", sessions, updated_before=inf))
    return generate_latest(_Gauges(rows))
