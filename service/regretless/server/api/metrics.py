"""What `/metrics` reports. No label but a session's name holds anything that a caller chose.

Requests are counted in plain lists and turned into metrics only when scraped: prometheus-client's
own counters take locks, and would cost several times as much on every round.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from math import inf

import orjson
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.utils import floatToGoString

from regretless import __version__
from regretless.server.runtime.memory import RequestMemory
from regretless.server.runtime.recovery import DISAGREEMENTS
from regretless.server.runtime.service import Service
from regretless.server.store.records import SessionRow
from regretless.server.store.store import Store

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_GAUGES = {
    "value": ("quality", "The metric over a session's recent rounds"),
    "baseline": ("baseline", "The same metric for the baseline"),
    "rounds": ("recent_rounds", "How many rounds those cover"),
    "drifting": ("drifting", "1 if those rounds raised a drift alarm"),
    "warnings": ("warnings", "Warnings in the session's report"),
}


class _RouteStats:
    __slots__ = ("buckets", "seconds", "statuses")

    def __init__(self) -> None:
        self.buckets = [0] * (len(_BOUNDS) + 1)
        self.seconds = 0.0
        self.statuses: defaultdict[int, int] = defaultdict(int)


class Requests:
    def __init__(self) -> None:
        self.under_way = 0
        self._routes: defaultdict[str, _RouteStats] = defaultdict(_RouteStats)

    def record(self, route: str, status: int, seconds: float) -> None:
        stats = self._routes[route]
        stats.buckets[bisect_left(_BOUNDS, seconds)] += 1
        stats.seconds += seconds
        stats.statuses[status] += 1

    def families(self) -> Iterator[Metric]:
        counts = CounterMetricFamily(
            "regretless_requests", "Requests answered", labels=("route", "status")
        )
        times = HistogramMetricFamily(
            "regretless_request_seconds", "Time taken to answer", labels=("route",)
        )
        edges = [*map(floatToGoString, _BOUNDS), "+Inf"]
        for route, stats in self._routes.items():
            for status, count in stats.statuses.items():
                counts.add_metric((route, str(status)), count)
            buckets = list(zip(edges, accumulate(stats.buckets), strict=True))
            times.add_metric((route,), buckets, stats.seconds)
        yield from (counts, times)


class Metrics:
    def __init__(self, requests: Requests, memory: RequestMemory, service: Service) -> None:
        self._requests = requests
        self._memory = memory
        self._service = service
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        service, store = self._service, self._service.store
        locks = store.replicas.locks_taken if store.replicas else 0
        yield InfoMetricFamily("regretless", "The release", {"version": __version__})
        yield from self._requests.families()
        for name, meaning, total in (
            ("rounds", "Rounds learned from and acknowledged", service.rounds),
            ("commits", "Transactions committed, each shared by many calls", store.writer.commits),
            ("commit_failures", "Transactions that failed", store.writer.failures),
            ("commit_seconds", "Time that the writer was busy", store.writer.seconds),
            ("session_loads", "Sessions rebuilt from the database", service.loads),
            ("conflicts", "Calls run again because another replica was first", service.conflicts),
            ("turns", "Advisory locks taken on sessions", locks),
            (
                "replay_disagreements",
                "Replays that missed the stored counter",
                DISAGREEMENTS.total(),
            ),
        ):
            yield CounterMetricFamily(f"regretless_{name}", meaning, total)
        for name, meaning, level in (
            ("requests_under_way", "Requests not yet answered", self._requests.under_way),
            ("pending_bytes", "Large bodies and replies held", self._memory.pending_bytes),
            ("queued_bytes", "Writes waiting for the disk", store.writer.queued_bytes),
            ("resident_sessions", "Sessions in memory", len(service.cache)),
            ("resident_bytes", "Memory of those sessions", service.cache.nbytes),
        ):
            yield GaugeMetricFamily(f"regretless_{name}", meaning, level)


@dataclass
class _Gauges:
    """Recent quality, read from sessions' rows: no model is loaded, and every replica agrees."""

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


async def quality_gauges(store: Store, sessions: int, within: str) -> bytes:
    """The gauges, as text, of this many sessions `within` a key's: those that changed last."""
    if not sessions:
        return b""
    rows = await store.read(
        lambda reader: reader.sessions("", sessions, updated_before=inf, within=within)
    )
    return generate_latest(_Gauges(rows))
