import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


class PrivatePostgres:
    """A server that a test may stop."""

    def __init__(self, programs, folder):
        self._programs, self._folder = Path(programs), Path(folder)
        # Postgres refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self._port = free.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"
        self._run("initdb", "--auth=trust", "--username=postgres", "--no-sync")

    def start(self):
        options = f"-p {self._port} -k {self._folder} -h 127.0.0.1"
        self._run("pg_ctl", "start", "--options", options, "--log", self._folder / "log")

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)


@pytest.fixture
def private_postgres():
    programs = os.environ.get("LANGGRAPH_BANDIT_TEST_POSTGRES_BIN")
    if not programs:
        pytest.skip("set LANGGRAPH_BANDIT_TEST_POSTGRES_BIN to the folder with pg_ctl")
    with tempfile.TemporaryDirectory() as folder:
        server = PrivatePostgres(programs, folder)
        server.start()
        yield server
        server.stop()
