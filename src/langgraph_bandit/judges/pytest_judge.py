"""A judge that runs your tests on the code that an agent wrote."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, Unpack

from langgraph_bandit.errors import InvalidInput, InvalidSettings
from langgraph_bandit.judges.evaluators import Case, bind
from langgraph_bandit.judges.judge import Judge, JudgeOptions
from langgraph_bandit.settings import check_number

Files: TypeAlias = str | os.PathLike[str] | Mapping[str, str | bytes]
"""A path, or the contents of files by their relative paths."""

_RUNNER = Path(__file__).with_name("pytest_runner.py")
_NOT_COPIED = shutil.ignore_patterns(".git", ".venv", "__pycache__", "node_modules")
# The graded code does not get the rest of the environment, which holds the application's keys.
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "TEMP", "SYSTEMROOT")
_COPYING_SECONDS = 60


class PytestJudge(Judge):
    """Scores code by the share of your tests that it passes. Its rewards have source `"tests"`.

    The code is copied to a temporary folder, where your tests replace its `tests/` folder. Its
    own pytest settings and `conftest.py` are ignored. A skipped test does not pass, and a run
    that ends early, runs out of time or changes the tests scores 0. This is not a sandbox: the
    code runs with this process's rights.

    Args:
        tests: A test file or folder, which is read now; the files' contents by name; or a
            function of `inputs` that gives either.
        code: The folder with the agent's work, or a function that gives that folder or the
            files' contents by name. As a judge does, it asks by name for `inputs` or `outputs`.
        time_limit: Seconds that the tests may take.
        python: The interpreter of an environment with pytest and the code's dependencies.
        env: Environment variables for the tests.
        options: As for `Judge`.
    """

    def __init__(
        self,
        tests: Files | Callable[[Any], Files],
        code: Files | Callable[..., Files],
        *,
        time_limit: float = 120.0,
        python: str | os.PathLike[str] = sys.executable,
        env: Mapping[str, str] | None = None,
        **options: Unpack[JudgeOptions],
    ) -> None:
        self._tests = tests if callable(tests) else _read_tests(tests)
        self._code: Callable[[Case], Files] = (
            bind(code, "PytestJudge's code", has_reference=False)
            if callable(code)
            else lambda _: code
        )
        self._time_limit = check_number("PytestJudge's time_limit", time_limit, low=0.001)
        self._python = Path(shutil.which(python) or python).absolute()  # it runs in another folder
        self._env = dict(env or {})
        defaults: JudgeOptions = {
            "name": "pytest",
            "source": "tests",
            "timeout": time_limit + _COPYING_SECONDS,
            "concurrency": min(os.cpu_count() or 1, 4),
        }
        super().__init__(self._grade, **(defaults | options))

    def _grade(self, inputs: Any, outputs: Any, arm: str, decision_id: str) -> float:
        code = self._code(Case(inputs, outputs, None, arm, decision_id))
        tests = self._tests
        if callable(tests):
            tests = _read_tests(_apart_from(code, tests(inputs)))
        tests = {"pytest.ini": b"[pytest]\n", **tests}
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            work, report = Path(scratch, "work"), Path(scratch, "report.json")
            _lay_out(work, code, tests)
            in_time = self._run_pytest(work, report)
            if not report.exists():
                raise InvalidSettings(
                    f"pytest did not start under {self._python}. Install it there, or raise "
                    "time_limit."
                )
            result = json.loads(report.read_bytes())
            if not (in_time and result["complete"] and _intact(work / "tests", tests)):
                return 0.0
        if not result["due"]:
            raise InvalidSettings("pytest found no tests. Name the files test_*.py.")
        return float(result["passed"] / result["due"])

    def _run_pytest(self, work: Path, report: Path) -> bool:
        """Run the tests, leave no process behind, and tell whether they ended in time."""
        process = subprocess.Popen(
            [
                *(self._python, "-P", _RUNNER, report, str(self._time_limit + 1)),
                *("tests", "-c", "tests/pytest.ini", "--confcutdir=tests", "--tb=no"),
            ],
            cwd=work,
            env={key: os.environ[key] for key in _INHERITED if key in os.environ} | self._env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            process.wait(self._time_limit)
        except subprocess.TimeoutExpired:
            return False
        finally:
            if sys.platform != "win32":
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()
        return True


def _read_tests(tests: Files) -> dict[str, bytes]:
    if isinstance(tests, Mapping):
        files = {name: _as_bytes(content) for name, content in tests.items()}
    elif (root := Path(tests)).is_file():
        files = {root.name: root.read_bytes()}
    else:
        files = {
            str(path.relative_to(root)): path.read_bytes()
            for path in root.rglob("*")
            if path.is_file() and "__pycache__" not in path.parts
        }
    if not files:
        raise InvalidSettings(f"PytestJudge found no test files in {tests!r:.200}.")
    return files


def _apart_from(code: Files, tests: Files) -> Files:
    if isinstance(code, Mapping) or isinstance(tests, Mapping):
        return tests
    if Path(tests).resolve().is_relative_to(Path(code).resolve()):
        raise InvalidSettings(
            "The tests are in the agent's folder, where it could have changed them. Keep a copy "
            "elsewhere for PytestJudge."
        )
    return tests


def _lay_out(work: Path, code: Files, tests: Mapping[str, bytes]) -> None:
    if isinstance(code, Mapping):
        _write(work, code)
    else:
        shutil.copytree(code, work, symlinks=True, ignore=_NOT_COPIED)
    if os.path.lexists(work / "tests"):
        (work / "tests").rename(work.with_name("replaced"))
    _write(work / "tests", tests)


def _write(folder: Path, files: Mapping[str, str | bytes]) -> None:
    for name, content in files.items():
        path = (folder / name).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise InvalidInput(f"The file {name!r:.200} lies outside the project's folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_as_bytes(content))


def _intact(folder: Path, files: Mapping[str, bytes]) -> bool:
    return all(
        (folder / name).is_file() and (folder / name).read_bytes() == content
        for name, content in files.items()
    )


def _as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content
