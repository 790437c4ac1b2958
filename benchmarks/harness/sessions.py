"""Work on a session, each time checked against the session's own counter."""

import uuid
from contextlib import contextmanager
from functools import partial

import httpx

from benchmarks.harness import wrk
from benchmarks.harness.bench import Failure, seconds_taken
from benchmarks.harness.machine import wait_until_idle
from regretless_client import Client

CONNECTIONS = 32
_HTTP = httpx.Client(timeout=300, trust_env=False, headers={"content-type": "application/json"})


class Session:
    """A new session on the product or on a baseline."""

    def __init__(self, server, name=None, algorithm="perceptron", **fields):
        self.server = server
        self.name = name or uuid.uuid4().hex
        self.path = f"/v1/sessions/{self.name}"
        self.call("PUT", json={"algorithm": algorithm, **fields})

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure is None:
            self.call("DELETE")

    def call(self, method, route="", **arguments):
        reply = _HTTP.request(method, f"{self.server.url}{self.path}{route}", **arguments)
        if not reply.is_success:
            raise Failure(f"{method} {reply.url} gave {reply.status_code} {reply.text}")
        return reply

    def post(self, verb, body):
        return self.call("POST", f"/{verb}", content=body).json()

    def post_batch(self, body, content_type, **query):
        arguments = {"params": {"rows": False, **query}, "headers": {"content-type": content_type}}
        return self.call("POST", "/update/batch", content=body, **arguments).json()

    def rounds(self):
        return self.call("GET").json()["counter"]["rounds"]

    def load(self, verb, bodies, during, connections=CONNECTIONS, *, ids=False):
        """Single calls from wrk. Each pull is followed by its reward."""
        self.post(verb, bodies[0])  # what a first call loads is not part of the rate
        options = {"ids": uuid.uuid4().hex} if ids else {}
        if verb == "pull":
            options["rewards"] = f"{self.path}/reward"
        before = self.rounds()
        url = f"{self.server.url}{self.path}/{verb}"
        outcome = wrk.load(url, bodies, during, connections, **options)
        taught = {"predict": 0, "update": outcome.calls, "pull": outcome.rewards}[verb]
        check_rounds(self.rounds() - before, taught, in_flight=connections)
        if verb == "pull":
            check_rounds(outcome.calls - outcome.rewards, outcome.rewards, in_flight=connections)
        return outcome

    @contextmanager
    def client(self, rounds):
        """The Python client's view of this session, which must learn so many rounds."""
        before = self.rounds()
        with Client(self.server.url, timeout=300, retry_for=0) as client:
            yield client.session(self.name)
        check_rounds(self.rounds() - before, rounds)

    def learn(self, examples, **batching):
        """Rounds a second through the client's `learn`, its encoding included."""
        with self.client(len(examples.y)) as session:
            return len(examples.y) / seconds_taken(partial(session.learn, *examples, **batching))


def check_rounds(counted, acknowledged, in_flight=0):
    """Calls that were on their way when the load stopped may count without a reply."""
    if not acknowledged <= counted <= acknowledged + in_flight:
        raise Failure(f"{acknowledged:,} rounds were acknowledged, but {counted:,} were counted.")


def call_rate(server, verb, bodies, seconds, connections=CONNECTIONS, *, ids=False, **fields):
    """Calls a second on a new session."""
    with Session(server, **fields) as session:
        rate = session.load(verb, bodies, wrk.lasting(seconds), connections, ids=ids).rate
    wait_until_idle(server)
    return rate


def batch_rate(server, examples, **fields):
    """Rounds a second, in batches, on a new session."""
    with Session(server, **fields) as session:
        session.learn(examples.head(1))
        rate = session.learn(examples)
    wait_until_idle(server)
    return rate
