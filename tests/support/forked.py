"""Runs the `regretless` command in a fork of a process that has already imported it.

A new interpreter takes seconds to get that far, and the tests start dozens of servers.
"""

import multiprocessing
import os
import subprocess

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.preloaded"])


class Forked:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, arguments, folder, environment, log, prepare=None):
        given = arguments, folder, environment, log, prepare
        self._process = _CONTEXT.Process(target=_run, args=given)
        self._process.daemon = True
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self, timeout):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("regretless", timeout)
        return self.poll()


def _run(arguments, folder, environment, log, prepare):
    from regretless.cli.main import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if prepare is not None:
        prepare()
    main(arguments)
