"""The JavaScript client's own tests, run by Node against a real server."""

import os
import re
import subprocess

import pytest

from tests.support import needs

PACKAGE = needs.ROOT / "clients" / "javascript"


def node(*arguments, **environment):
    run = subprocess.run(
        [needs.program("node"), *arguments],
        cwd=PACKAGE,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


@pytest.mark.parametrize("path", sorted(PACKAGE.glob("test/*.test.js")), ids=lambda path: path.name)
def test_node_tests_pass(shared_server, path):
    report = node("--test-reporter=tap", path, REGRETLESS_URL=shared_server.url)
    declared = len(re.findall(r"^test\(", path.read_text(), re.MULTILINE))
    assert f"# pass {declared}\n" in report


def test_the_code_agrees_with_its_types():
    compiler = PACKAGE / "node_modules" / "typescript" / "bin" / "tsc"
    if not compiler.exists():
        needs.missing("TypeScript is not installed: run `npm install` in clients/javascript")
    assert node(compiler) == ""
