"""The files of the dashboard, as HTTP serves them."""

import re

import pytest

from tests.support import needs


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
