"""Clients that keep a service busy while something happens to it, and the audit afterwards."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
from prometheus_client.parser import text_string_to_metric_families

_PATIENCE_SECONDS = 60
PLAIN = {"trust_env": False, "verify": False}  # for httpx, where loading certificates takes longest


def wait_until(condition, what="it", seconds=_PATIENCE_SECONDS):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, f"{what} never happened"
        time.sleep(0.01)


def metric(text, name, **labels):
    """The sum of the samples with this name and these labels."""
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


class Traffic:
    """Each round has an id and a feature of its own, so the weights tell which were learned.

    A client goes round the URLs, and repeats a call that failed until it is acknowledged.
    """

    def __init__(self, urls, session, clients=8):
        self.acknowledged = {}
        self.failures = 0
        self._urls = urls
        self._path = f"/v1/sessions/{session}"
        self._clients = clients
        self._numbers = count()
        self._stopping = threading.Event()
        self._http = httpx.Client(timeout=_PATIENCE_SECONDS, **PLAIN)

    def __enter__(self):
        spec = {"algorithm": "perceptron", "history": {"max_mb": 0.05}}
        self._http.put(self._urls[0] + self._path, json=spec).raise_for_status()
        self._pool = ThreadPoolExecutor(self._clients)
        self._running = [self._pool.submit(self._keep_sending) for _ in range(self._clients)]
        return self.advance()

    def __exit__(self, *_):
        self._stopping.set()
        self._pool.shutdown()
        self._http.close()
        for client in self._running:
            client.result()

    def advance(self, rounds=100):
        enough = len(self.acknowledged) + rounds
        wait_until(lambda: len(self.acknowledged) >= enough or self._has_stopped())
        return self

    def assert_each_counted_once(self, url):
        model = httpx.get(f"{url}{self._path}/model", **PLAIN).raise_for_status().json()
        assert model["weights"] == dict.fromkeys(self.acknowledged, 1)
        assert sorted(self.acknowledged.values()) == list(range(1, model["counter"]["rounds"] + 1))

    def _has_stopped(self):
        return any(client.done() for client in self._running)

    def _keep_sending(self):
        while not self._stopping.is_set():
            self._send(next(self._numbers))

    def _send(self, number):
        name, tries = f"r{number}", count(number)

        def acknowledged():
            url = f"{self._urls[next(tries) % len(self._urls)]}{self._path}/update"
            try:
                reply = self._http.post(url, json={"id": name, "x": {name: 1}, "y": 1})
            except httpx.TransportError:
                reply = None
            if reply is None or reply.status_code == 503:
                self.failures += 1
                return False
            self.acknowledged[name] = reply.raise_for_status().json()["counter"]["rounds"]
            return True

        wait_until(acknowledged)
