"""`rank`, which draws a slate and opens its round, and `predict`, which only scores."""

from functools import partial
from typing import Any

from regretless.features.batch import Batch, Column
from regretless.features.values import compact_json, flags
from regretless.limits import Limits
from regretless.session.call import Answers, Call, Plan
from regretless.session.pulls import ids_or_new
from regretless.session.ranker.rankings import BYTES_PER_SLOT, OpenRanking, RankingSession, Request

ASKED = ("x", "candidates", "slots")
_Texts = tuple[bytes, ...]  # those three fields as JSON


def read_requests(session: RankingSession, batch: Batch, limits: Limits) -> list[Request]:
    requests, values = [], 0
    for row, (x, candidates, slots) in enumerate(zip(*map(batch.cells, ASKED), strict=True)):
        requests.append(request := session.read(x, candidates, slots, row, limits))
        values += request.offer.entries.nbytes // 8
        limits.enforce(
            "max_batch_values", values, "Numbers in the features", "Send smaller batches"
        )
    return requests


def check_predict(session: RankingSession, call: Call) -> Plan:
    requests = read_requests(session, call.batch, call.limits)

    def predict() -> Answers:
        answers: Answers = {"prediction": [], "scores": [], "probabilities": []}
        for request, candidates in zip(requests, call.batch.cells("candidates"), strict=True):
            scores, chances = session.learner.predict(request.offer)
            answers["prediction"].append(candidates[scores.argmax()]["id"])
            answers["scores"].append(scores.tolist())
            answers["probabilities"].append(chances.tolist())
        return answers

    return Plan(predict)


def check_rank(session: RankingSession, call: Call) -> Plan:
    """A batch from the log also says what was `shown`, and with what `probabilities`."""
    batch, count, limits = call.batch, call.batch.count, call.limits
    session.open.check_room(count, 0, limits)
    ids = ids_or_new(call)
    session.open.check_unused(ids)
    deferred = flags(batch, "defer") or [False] * count
    requests = read_requests(session, batch, limits)
    texts = [tuple(map(compact_json, row)) for row in zip(*map(batch.cells, ASKED), strict=True)]
    slots = sum(request.layout.size for request in requests)
    payload = sum(map(len, ids)) + sum(len(text) for row in texts for text in row)
    session.open.check_room(count, payload + BYTES_PER_SLOT * slots, limits)
    return Plan(partial(_rank, session, call, ids, deferred, requests, texts))


def _rank(
    session: RankingSession,
    call: Call,
    ids: list[str],
    deferred: list[bool],
    requests: list[Request],
    texts: list[_Texts],
) -> Answers:
    batch, terms, now = call.batch, session.terms, call.now
    waits = terms.default_reward, terms.rewards == "sum"
    slates, chances, candidates = map(batch.cells, ("shown", "probabilities", "candidates"))
    rankings: list[list[dict[str, Any]]] = []
    for row, (offer, layout) in enumerate(requests):
        uniforms = session.sampler.uniforms(layout.size)
        if slates[row] is None:
            slates[row], chances[row], _ = slate = session.learner.draw(
                offer, layout.slots, uniforms
            )
            rankings.append(
                [
                    {"id": candidates[row][at]["id"], "probability": chance, "score": score}
                    for at, chance, score in zip(*slate, strict=True)
                ]
            )
        drawn = slates[row], chances[row]
        weights = layout.baseline_weight(*drawn), layout.uniform_weight(*drawn)
        x, offered, slots = texts[row]
        opened = OpenRanking(
            ids[row], now, now + terms.wait_seconds, x, offered, slots, *drawn, *weights, *waits
        )
        session.open.add(opened)
        if not deferred[row]:
            session.activate(opened)
        if call.counters is not None:
            call.counters.append(session.counter())
    logged: dict[str, Column] = {"id": ids, "shown": slates, "probabilities": chances}
    session.log("rank", now, Batch(len(ids), batch.columns | logged))
    return {"id": ids, "ranking": rankings}
