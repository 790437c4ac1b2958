import os
import subprocess
import sys

from regretless.cli.serve import read_settings

PROBE = """
import sys
from regretless.cli.main import main
for command in ([], ["sessions"], ["demo"], ["experiment"], ["serve"], ["backup"]):
    main([*command, "--help"], standalone_mode=False)
main(["sessions"], standalone_mode=False)
assert "numba" not in sys.modules
"""


def test_help_and_commands_that_only_call_a_server_do_not_import_numba(shared_server):
    environment = os.environ | {"REGRETLESS_URL": shared_server.url}
    printed = subprocess.check_output([sys.executable, "-c", PROBE], env=environment, text=True)
    assert "stream      Learn from a file" in printed


def test_a_kubernetes_service_link_is_not_taken_for_the_port(monkeypatch):
    monkeypatch.setenv("REGRETLESS_PORT", "tcp://10.0.0.1:80")
    assert read_settings({}).port == 8000
    assert read_settings({"port": 9}).port == 9
