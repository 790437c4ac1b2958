"""The files of the dashboard, as HTTP serves them."""

import re

import pytest

from regretless.server.api.dashboard import lessons
from tests.support import needs
from tests.support.inprocess import App


@pytest.fixture(scope="module")
def http(shared_server):
    with shared_server.http() as http:
        yield http


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_a_page_and_all_that_it_names_are_served_under_a_strict_policy(http, path):
    page = http.get(path)
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    files = re.findall(r'(?:src|href)="(static/[^"]+)"', page.text)
    assert len(files) >= 5
    assert [http.get(f"/{file}").status_code for file in files] == [200] * len(files)


def test_the_javascript_client_is_the_one_in_its_package(http):
    reply = http.get("/static/regretless.js")
    assert reply.content == (needs.ROOT / "clients/javascript/regretless.js").read_bytes()
    assert reply.headers["Content-Type"] == "text/javascript; charset=utf-8"


def test_files_are_compressed_and_revalidated(http):
    first = http.get("/static/Chart.bundle.js")
    assert first.num_bytes_downloaded < len(first.content) / 3
    plain = http.get("/static/Chart.bundle.js", headers={"Accept-Encoding": "identity"})
    assert plain.num_bytes_downloaded == len(first.content)
    again = http.get("/static/Chart.bundle.js", headers={"If-None-Match": first.headers["ETag"]})
    assert again.status_code == 304


@pytest.mark.parametrize("name", ["missing.js", "assets.py", "..%2Fassets.py", "%00"])
def test_nothing_else_is_served(http, name):
    reply = http.get(f"/static/{name}")
    assert (reply.status_code, reply.json()["code"]) == (404, "not_found")


def test_a_table_whose_calls_a_browser_could_not_hold_is_refused(tmp_path, monkeypatch):
    table = {"content": "size,y\n" + "1,a\n2,b\n" * 10, "headers": {"content-type": "text/csv"}}
    with App(tmp_path) as app:
        sent = app.request("POST", "/dashboard/rounds?kind=classifier", **table)
        _, *calls = sent.content.splitlines()
        assert calls[:2] == [
            b'{"verb":"update","x":{"size":1.0},"y":"a"}',
            b'{"verb":"update","x":{"size":2.0},"y":"b"}',
        ]
        monkeypatch.setattr(lessons, "_MOST_BYTES", sum(map(len, calls)) - 1)
        refusal = app.request("POST", "/dashboard/rounds?kind=classifier", **table)
    assert refusal.is_client_error and "regretless stream" in refusal.text
