"""The examples of the API reference, sent as its "Try it out" sends them."""

import pytest

SESSION = "/v1/sessions/{name}"
# Each session's calls, in an order in which a reader might try them.
TOURS = {
    "perceptron": ["predict", "update", "predict/batch", "update/batch", "fork", "promote"],
    "svm": ["update", "update/batch", "", "erase"],
    "epsilon_greedy": ["pull", "reward", "pull/batch", "reward/batch", "arms", "evaluate"],
    "auto_ranker": ["rank", "activate", "reward", "rank/batch", "activate/batch", "reward/batch"],
}


@pytest.fixture(scope="module")
def http(shared_server):
    with shared_server.http() as http:
        yield http


@pytest.fixture(scope="module")
def examples(http):
    """The method and the example of each operation that takes JSON, by its path."""
    spec = http.get("/openapi.json").json()
    found = {}
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            if body and method != "put" and path != "/v1/sessions/import":
                schema = spec["components"]["schemas"][body["schema"]["$ref"].rpartition("/")[2]]
                found[path] = method, schema["examples"][0]
    return found


def path_of(route):
    return f"{SESSION}/{route}".rstrip("/")


def test_every_example_is_tried(examples):
    toured = {path_of(route) for tour in TOURS.values() for route in tour}
    assert set(examples) == {"/v1/sessions", "/v1/keys", *toured}


def test_the_example_of_a_key_works(locked_server, examples):
    with locked_server.http(headers={"Authorization": "Bearer sesame"}) as operator:
        assert operator.post("/v1/keys", json=examples["/v1/keys"][1]).status_code == 201


@pytest.mark.parametrize("algorithm", TOURS)
def test_the_examples_work(http, examples, algorithm):
    arms = {"arms": ["red", "blue"]} if algorithm == "epsilon_greedy" else {}
    fields = examples["/v1/sessions"][1] | {"algorithm": algorithm} | arms
    name = http.post("/v1/sessions", json=fields).json()["name"]
    replies = {}
    for route in TOURS[algorithm]:
        method, example = examples[path_of(route)]
        reply = http.request(method, path_of(route).format(name=name), json=example)
        assert reply.is_success, (route, reply.text)
        replies[route] = reply.json()
    # One round came singly and two in a batch, so no example merely repeated another.
    last_batch = [reply for route, reply in replies.items() if route.endswith("batch")][-1]
    assert last_batch["counter"]["rounds"] == 3
