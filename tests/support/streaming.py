"""Runs `regretless stream` in this process, against a real server."""

import json
import uuid

from click.testing import CliRunner

from regretless.cli.stream import stream


class Streamer:
    """`name` is the session that the next run feeds."""

    def __init__(self, server, folder):
        self.server = server
        self.folder = folder
        self.renew()

    def renew(self):
        self.name = f"stream-{uuid.uuid4().hex}"

    def file(self, content, name="data"):
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def arguments(self, path, *options):
        return [str(path), "--session", self.name, "--url", self.server.url, *map(str, options)]

    def run(self, path, *options, piped=None):
        runner = CliRunner(catch_exceptions=False)
        return runner.invoke(stream, self.arguments(path, *options), input=piped)

    def counter(self, path, *options, piped=None):
        result = self.run(path, *options, "--json", piped=piped)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    def refusal(self, path, *options, piped=None):
        result = self.run(path, *options, piped=piped)
        assert result.exit_code == 1, result.output
        return result.stderr

    def get(self, route=""):
        with self.server.http() as http:
            return http.get(f"/v1/sessions/{self.name}{route}").json()

    def create(self, **fields):
        with self.server.http() as http:
            http.put(f"/v1/sessions/{self.name}", json=fields).raise_for_status()

    def post(self, route, **fields):
        with self.server.http() as http:
            http.post(f"/v1/sessions/{self.name}{route}", json=fields).raise_for_status()
