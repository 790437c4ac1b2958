"""No reply that depends on a key may be stored, or Back would show it under the next key."""

from tests.support.inprocess import App


def test_only_the_static_files_may_be_stored(tmp_path):
    with App(tmp_path, api_keys="k" * 32) as app:
        key = {"Authorization": f"Bearer {'k' * 32}"}
        app.ok("PUT", "/v1/sessions/s", json={"algorithm": "perceptron"}, headers=key)
        paths = ("/v1/sessions", "/v1/sessions/s/export", "/v1/sessions/absent", "/metrics")
        replies = [app.request("GET", path, headers=key) for path in paths]
        replies.append(app.request("POST", "/v1/sessions/s/predict", json={"x": [1]}, headers=key))
        replies.append(app.request("GET", "/v1/sessions"))
        assert [reply.status_code for reply in replies] == [200, 200, 404, 200, 200, 401]
        assert {reply.headers["cache-control"] for reply in replies} == {"no-store"}
        assert app.request("GET", "/static/app.js").headers["cache-control"] == "no-cache"
