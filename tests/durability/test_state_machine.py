"""The service, under restarts, evictions, deadlines and storage faults, against a plain model."""

import asyncio
from contextlib import ExitStack
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from regretless.server.runtime import journal
from regretless.server.runtime.sweeper import Sweeper
from tests.support.faults import faulty_drivers
from tests.support.inprocess import App, Clock

WAIT = 10
IDS = st.sampled_from("abcdef")
XS = st.lists(st.integers(-2, 2), min_size=2, max_size=2)
YS = st.sampled_from([-1, 1])
FAULTS = st.none() | st.tuples(st.integers(0, 9), st.booleans())
REPLICAS = st.integers(0, 1)


class PlainRounds:
    """Ids, as the contract describes them. Each method returns the status that is due."""

    def __init__(self):
        self.open, self.opened_with, self.closed = {}, {}, {}
        self.counter = {"rounds": 0, "expired": 0, "cancelled": 0}

    def opening(self, round_id, content):
        if round_id in self.opened_with:
            return 200 if self.opened_with[round_id] == content else 409
        return 409 if round_id in self.closed else None

    def settling(self, round_id, content):
        if round_id not in self.closed:
            return None if round_id in self.open else 404
        if self.closed[round_id] == "gone":
            return 410
        return 200 if self.closed[round_id] == content else 409

    def cancel(self, round_id):
        if round_id in self.closed or round_id not in self.open:
            return self.settling(round_id, "no content")
        self.drop(round_id, "cancelled")
        return 200

    def drop(self, round_id, count):
        del self.open[round_id]
        self.closed[round_id] = "gone"
        self.counter[count] += 1

    def due(self, now):
        return [round_id for round_id, (deadline, *_) in self.open.items() if deadline <= now]


class PlainPerceptron(PlainRounds):
    def __init__(self):
        super().__init__()
        self.w = [0, 0]
        self.counter |= {"mistakes": 0, "model_errors": 0}

    def score(self, x):
        return self.w[0] * x[0] + self.w[1] * x[1]

    def served(self, x):
        return 1 if self.score(x) > 0 else -1

    def learn(self, x, y, served):
        self.counter["rounds"] += 1
        self.counter["mistakes"] += served != y
        if y * self.score(x) <= 0:
            self.counter["model_errors"] += 1
            self.w = [w + y * value for w, value in zip(self.w, x, strict=True)]


class PlainBandit(PlainRounds):
    """Holds rewards until their deadline, where silence is worth 0."""

    def __init__(self):
        super().__init__()
        self.pulls = [0, 0]
        self.counter["reward"] = 0

    def learn(self, arm, reward):
        self.pulls[arm] += 1
        self.counter["rounds"] += 1
        self.counter["reward"] += reward


class Machine(RuleBasedStateMachine):
    serial = count()

    def __init__(self, apps, fault):
        super().__init__()
        self.apps, self.fault, self.clock = apps, fault, apps[0].clock
        self.recreate(0, None)

    def send(self, replica, fault, method, route, **body):
        """What a careful client does: one key for the call, and again after a 503."""
        app = self.apps[replica % len(self.apps)]
        headers = {"Idempotency-Key": str(next(self.serial))}
        if fault is not None:
            self.fault.arm(fault[0], afterwards=fault[1])
        response = app.request(method, f"/v1/sessions/{route}", json=body or None, headers=headers)
        self.fault.disarm()
        if response.status_code == 503:
            assert fault is not None
            assert response.headers["retry-after"]
            response = app.request(
                method, f"/v1/sessions/{route}", json=body or None, headers=headers
            )
        return response

    @rule(replica=REPLICAS, fault=FAULTS)
    def recreate(self, replica, fault):
        common = {"history": {"max_mb": 0.002}, "feedback": {"wait_seconds": WAIT}}
        linear = common | {"algorithm": "perceptron", "features": {"dimension": 2}}
        bandit = common | {"algorithm": "thompson", "arms": 2}
        bandit["feedback"] = {"wait_seconds": WAIT, "default_reward": 0}
        for name, spec in (("linear", linear), ("bandit", bandit)):
            assert self.send(replica, fault, "DELETE", name).status_code in (200, 404)
            assert self.send(replica, fault, "PUT", name, **spec).status_code == 201
        self.linear, self.bandit = PlainPerceptron(), PlainBandit()

    @rule(
        replica=REPLICAS, fault=FAULTS, rounds=st.lists(st.tuples(XS, YS), min_size=1, max_size=30)
    )
    def update_batch(self, replica, fault, rounds):
        xs, ys = zip(*rounds, strict=True)
        reply = self.send(replica, fault, "POST", "linear/update/batch", x=xs, y=ys).json()
        for (x, y), prediction in zip(rounds, reply["prediction"], strict=True):
            assert prediction == self.linear.served(x)
            self.linear.learn(x, y, prediction)

    @rule(replica=REPLICAS, fault=FAULTS, round_id=st.none() | IDS, x=XS)
    def predict(self, replica, fault, round_id, x):
        response = self.send(replica, fault, "POST", "linear/predict", id=round_id, x=x)
        status = self.linear.opening(round_id, x)
        assert response.status_code == (status or 200)
        if status is None:
            assert response.json()["score"] == self.linear.score(x)
        if status is None and round_id is not None:
            self.linear.opened_with[round_id] = x
            self.linear.open[round_id] = self.clock.now + WAIT, x, self.linear.served(x)

    @rule(replica=REPLICAS, fault=FAULTS, round_id=IDS, y=YS)
    def update(self, replica, fault, round_id, y):
        response = self.send(replica, fault, "POST", "linear/update", id=round_id, y=y)
        status = self.linear.settling(round_id, y)
        assert response.status_code == (status or 200)
        if status is None:
            _, x, served = self.linear.open.pop(round_id)
            assert response.json()["prediction"] == served
            self.linear.closed[round_id] = y
            self.linear.learn(x, y, served)

    @rule(replica=REPLICAS, fault=FAULTS, round_id=IDS)
    def pull(self, replica, fault, round_id):
        response = self.send(replica, fault, "POST", "bandit/pull", id=round_id)
        assert response.status_code == 200
        arm = response.json()["arm"]
        if round_id not in self.bandit.opened_with:
            self.bandit.open[round_id] = self.clock.now + WAIT, arm
        assert self.bandit.opened_with.setdefault(round_id, arm) == arm

    @rule(replica=REPLICAS, fault=FAULTS, round_id=IDS, reward=st.sampled_from([0.5, 1]))
    def reward(self, replica, fault, round_id, reward):
        response = self.send(replica, fault, "POST", "bandit/reward", id=round_id, reward=reward)
        status = self.bandit.settling(round_id, reward)
        assert response.status_code == (status or 200)
        if status is None:
            self.bandit.closed[round_id] = reward

    @rule(replica=REPLICAS, fault=FAULTS, arm=st.integers(0, 1))
    def reward_elsewhere(self, replica, fault, arm):
        self.send(replica, fault, "POST", "bandit/reward", arm=arm, reward=1).raise_for_status()
        self.bandit.learn(arm, 1)

    @rule(replica=REPLICAS, fault=FAULTS, name=st.sampled_from(["linear", "bandit"]), round_id=IDS)
    def cancel(self, replica, fault, name, round_id):
        response = self.send(replica, fault, "DELETE", f"{name}/rounds/{round_id}")
        assert response.status_code == getattr(self, name).cancel(round_id)

    @rule(seconds=st.sampled_from([4, WAIT]), sweep=st.booleans())
    def time_passes(self, seconds, sweep):
        self.clock.now += seconds
        for round_id in self.linear.due(self.clock.now):
            self.linear.drop(round_id, "expired")
        for round_id in self.bandit.due(self.clock.now):
            held = self.bandit.closed.setdefault(round_id, "gone")
            self.bandit.learn(self.bandit.open.pop(round_id)[1], 0 if held == "gone" else held)
        if sweep:
            self.apps[0].portal.call(Sweeper(self.apps[0].service).pass_deadlines)

    @rule(replica=REPLICAS, how=st.sampled_from(["crash", "evict", "restart"]))
    def lose_memory(self, replica, how):
        app = self.apps[replica % len(self.apps)]
        if how == "evict":
            app.portal.call(app.service.cache.evict)
        else:
            app.forget_memory() if how == "crash" else app.restart()

    @rule(replica=REPLICAS, fault=FAULTS)
    def models_agree(self, replica, fault):
        linear = self.send(replica, fault, "GET", "linear/model").json()
        bandit = self.send(replica, fault, "GET", "bandit/model").json()
        assert linear["weights"] == self.linear.w
        assert [arm["pulls"] for arm in bandit["arms"]] == self.bandit.pulls
        for reply, plain in ((linear, self.linear), (bandit, self.bandit)):
            assert (
                reply["counter"].items() >= (plain.counter | {"pending": len(plain.open)}).items()
            )

    def teardown(self):
        self.models_agree(0, None)
        self.apps[-1].forget_memory()
        self.models_agree(1, None)


@pytest.fixture(params=["sqlite", "postgresql"])
def machine(request, tmp_path, monkeypatch):
    """On PostgreSQL there are two replicas, and each call may go to either."""
    monkeypatch.setattr(Sweeper, "run_forever", lambda _: asyncio.Event().wait())
    # So that a few rounds outweigh a snapshot, and history is trimmed.
    monkeypatch.setattr(journal, "_snapshot_bytes", lambda _: 1000)
    replicas = [{}]
    if request.param == "postgresql":
        replicas = [{"database": request.getfixturevalue("postgres").new_database()}] * 2
    clock = Clock()
    with faulty_drivers() as fault, ExitStack() as stack:
        apps = [stack.enter_context(App(tmp_path, clock=clock, **each)) for each in replicas]
        yield lambda: Machine(apps, fault)
        assert fault.fired > 10


@pytest.mark.slow
def test_any_sequence_of_calls_and_faults_agrees_with_a_plain_model(machine):
    run_state_machine_as_test(machine, settings=settings(max_examples=12, stateful_step_count=40))


@pytest.mark.slow
def test_a_fault_at_each_storage_call_leaves_memory_and_disk_agreeing(machine):
    state = machine()

    def each_fault():
        """Later and later ones, until the calls are over before their fault is due."""
        for afterwards in (False, True):
            for call in count():
                fired = state.fault.fired
                yield call, afterwards
                if state.fault.fired == fired:
                    break

    def oldest_round():
        return state.send(0, None, "GET", "linear/rounds?limit=1").json()["oldest_round"]

    for fault in each_fault():
        state.recreate(0, fault)
    for number, fault in enumerate(each_fault()):
        state.predict(0, fault, f"r{number}", [1, 2])
        state.pull(0, fault, f"r{number}")
        state.lose_memory(0, "crash")
        state.update(0, fault, f"r{number}", 1)
        state.reward(1, fault, f"r{number}", 1)
        before, rounds = state.linear.counter["rounds"], [([1, -2], 1), ([2, 1], -1)] * 120
        state.update_batch(0, fault, rounds)
        if oldest_round() <= before:  # the fault fell on the snapshot, so the next call takes it
            state.update_batch(0, None, rounds)
        assert oldest_round() > before, "the batch is to bring a snapshot and a trim"
        state.time_passes(WAIT, sweep=False)
        state.models_agree(0, fault)
        state.teardown()
