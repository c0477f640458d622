import os
import subprocess
import sys

import pytest

from tests.graph import typed_app

QUIET = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # no look-up of newer versions


async def test_the_typed_app_runs():
    assert await typed_app.main() == 3


@pytest.mark.parametrize(
    ("checker", "options"),
    [
        ("mypy", ["--strict", "--follow-imports=silent"]),
        ("pyright", ["--pythonpath", sys.executable]),
    ],
)
def test_a_users_graph_passes(checker, options, tmp_path):
    pytest.importorskip(checker)
    command = [sys.executable, "-m", checker, *options, typed_app.__file__]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=QUIET)
    assert done.returncode == 0, done.stdout + done.stderr
