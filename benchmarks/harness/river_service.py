"""The baseline: River behind FastAPI and stock uvicorn, with the product's routes.

With --durable it commits the pickled model before each reply, as safely as the product does.
It keeps no history, and ignores ids.
"""

import argparse
import pickle
import socket
import sqlite3
from dataclasses import dataclass, field

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from river.linear_model import PAClassifier


class Example(BaseModel):
    x: list[float] | dict[str, float]
    y: int


class Counter(BaseModel):
    rounds: int
    mistakes: int


class Reply(BaseModel):
    prediction: int | None = None
    counter: Counter


@dataclass
class Session:
    model: PAClassifier = field(default_factory=PAClassifier)
    rounds: int = 0
    mistakes: int = 0

    def reply(self, prediction=None):
        counter = Counter(rounds=self.rounds, mistakes=self.mistakes)
        return Reply(prediction=prediction, counter=counter)


def open_database():
    database = sqlite3.connect("river.db", isolation_level=None)
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = FULL")
    database.execute("CREATE TABLE IF NOT EXISTS models (name TEXT PRIMARY KEY, state BLOB)")
    return database


def create_app(database):
    app = FastAPI()
    sessions = {}

    # First, because routes are tried in order.
    @app.post("/v1/sessions/{name}/update")
    async def update(name: str, example: Example) -> Reply:
        session = sessions[name]
        x = example.x if isinstance(example.x, dict) else dict(enumerate(example.x))
        label = example.y > 0
        prediction = session.model.predict_one(x)
        session.model.learn_one(x, label)
        session.rounds += 1
        session.mistakes += prediction != label
        if database is not None:
            database.execute(
                "INSERT INTO models VALUES (?, ?) "
                "ON CONFLICT (name) DO UPDATE SET state = excluded.state",
                (name, pickle.dumps(session, pickle.HIGHEST_PROTOCOL)),
            )
        return session.reply(1 if prediction else -1)

    @app.put("/v1/sessions/{name}")
    async def create(name: str) -> Reply:
        return sessions.setdefault(name, Session()).reply()

    @app.get("/v1/sessions/{name}")
    async def read(name: str) -> Reply:
        return sessions[name].reply()

    @app.delete("/v1/sessions/{name}")
    async def delete(name: str) -> Reply:
        return sessions.pop(name).reply()

    @app.get("/healthz")
    async def health() -> bool:
        return True

    return app


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--durable", action="store_true")
    parser.add_argument("command", choices=["serve"])
    config = uvicorn.Config(
        create_app(open_database() if parser.parse_args().durable else None),
        access_log=False,
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=75,
    )
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listener:
        print(f"River is at http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
