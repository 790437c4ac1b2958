"""Generated requests against the committed OpenAPI file: no 500, and no reply outside it."""

import json
import os

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.support.cases import CASES, as_batches, each_case, script
from tests.support.needs import ROOT
from tests.support.server import Server

SCHEMA = schemathesis.openapi.from_dict(json.loads((ROOT / "docs" / "openapi.json").read_text()))
schemathesis.serializer.alias("application/x-ndjson", "text/plain")
OPERATIONS = [result.ok() for result in SCHEMA.get_all_operations()]
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
EXAMPLES = int(os.environ.get("CONTRACT_EXAMPLES", "15"))  # for each operation
TARGETS = [case for case in CASES if case.title in ("logistic", "hedge", "thompson", "square-cb")]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = {"max_batch_rows": 1000, "max_features": 10_000}
    with Server(tmp_path_factory.mktemp("contract"), **limits) as running:
        yield running


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.label)
@pytest.mark.slow
def test_generated_requests(server, operation):
    with server.http() as http:
        for case in TARGETS:
            path = f"/v1/sessions/{case.title}"
            if http.put(path, json={"algorithm": case.algorithm, **case.fields}).status_code == 201:
                for route, fields in as_batches(script(case, 5)):
                    http.post(f"{path}/{route}", json=fields).raise_for_status()
    modes = [operation.as_strategy(generation_mode=mode) for mode in GenerationMode]

    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    @given(request=st.one_of(modes), name=st.sampled_from([None, *(c.title for c in TARGETS)]))
    def check(request, name):
        if name is not None and "{name}" in operation.path:  # or nearly every reply is a 404
            request.path_parameters["name"] = name
        request.call_and_validate(base_url=server.url, checks=CHECKS)

    check()


@each_case()
def test_every_algorithm_replies_inside_the_schema(server, case):
    def call(method, route, **body):
        operation = SCHEMA[f"/v1/sessions/{{name}}/{route}".rstrip("/")][method]
        with_body = {"body": body, "media_type": "application/json"} if method != "GET" else {}
        request = operation.Case(path_parameters={"name": f"valid-{case.title}"}, **with_body)
        response = request.call_and_validate(base_url=server.url, checks=CHECKS)
        assert response.status_code in (200, 201)

    call("PUT", "", algorithm=case.algorithm, **case.fields)
    for route, fields in (*script(case, 3), *as_batches(script(case, 3, seed=1))):
        call("POST", route, **fields)
    for route in ("model", "columns", "curve", "rounds", "export"):
        call("GET", route)
