"""Real processes, real sockets and `kill -9`."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx

from tests.support.server import Server

CLIENTS = 8


def test_800_updates_from_8_clients_count_as_800(shared_server):
    def send(_):
        with shared_server.http() as http:
            path = "/v1/sessions/crowd/update"
            replies = [http.post(path, json={"x": [1], "y": 1}) for _ in range(100)]
        return [reply.raise_for_status().json()["counter"]["rounds"] for reply in replies]

    with shared_server.http() as http, ThreadPoolExecutor(CLIENTS) as pool:
        http.put("/v1/sessions/crowd", json={"algorithm": "perceptron"}).raise_for_status()
        numbers = [number for seen in pool.map(send, range(CLIENTS)) for number in seen]
        assert sorted(numbers) == list(range(1, 801))
        assert http.get("/v1/sessions/crowd").json()["counter"]["rounds"] == 800


def test_kill_9_loses_no_acknowledged_round_and_retries_count_once(tmp_path):
    """Each round has a feature of its own, so the weights tell exactly which were learned."""
    acknowledged, unsure, names = {}, [], count()

    def update(http, name):
        reply = http.post("/v1/sessions/s/update", json={"id": name, "x": {name: 1}, "y": 1})
        return reply.raise_for_status().json()

    def load():
        with server.http() as http:
            for _ in range(5000):
                name = f"r{next(names)}"
                try:
                    acknowledged[name] = update(http, name)
                except httpx.TransportError:
                    unsure.append(name)
                    return

    with Server(tmp_path) as server:
        with server.http() as http:
            http.put(
                "/v1/sessions/s", json={"algorithm": "perceptron", "history": {"max_mb": 0.05}}
            )
        for _ in range(3):
            clients = [threading.Thread(target=load) for _ in range(CLIENTS)]
            enough = len(acknowledged) + 300
            for client in clients:
                client.start()
            while len(acknowledged) < enough and any(client.is_alive() for client in clients):
                time.sleep(0.001)
            server.kill()
            for client in clients:
                client.join()
            server.start()
            with server.http() as http:
                learned = http.get("/v1/sessions/s/model").json()["weights"].keys()
                assert acknowledged.keys() <= learned <= acknowledged.keys() | set(unsure)
                for name in list(acknowledged)[-CLIENTS:]:
                    assert update(http, name) == acknowledged[name]
                while unsure:
                    name = unsure.pop()
                    acknowledged[name] = update(http, name)
                model = http.get("/v1/sessions/s/model").json()
            assert model["weights"] == dict.fromkeys(acknowledged, 1)
            numbers = sorted(reply["counter"]["rounds"] for reply in acknowledged.values())
            assert numbers == list(range(1, model["counter"]["rounds"] + 1))
    assert len(acknowledged) >= 900
