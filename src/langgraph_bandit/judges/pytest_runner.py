"""The script that `PytestJudge` runs: `pytest_runner.py REPORT SECONDS PYTEST_ARGUMENTS...`.

It imports nothing of this package, so it runs in any environment that has pytest.
"""

import faulthandler
import json
import sys
from pathlib import Path

import pytest


class Tally:
    """A pytest plugin that notes which tests were due and how each of them ended."""

    def __init__(self) -> None:
        self.due: list[str] = []
        self.uncollected = 0
        self.passed: set[str] = set()
        self.spoiled: set[str] = set()
        self.ended: set[str] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        # Only now, so that the graded code cannot stand in for pytest or one of its plugins.
        sys.path[:0] = [str(Path.cwd()), str(Path.cwd() / "src")]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.uncollected += not report.passed

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.due = [item.nodeid for item in session.items]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            self.spoiled.add(report.nodeid)
        elif report.when == "call":
            self.passed.add(report.nodeid)
        if report.when == "teardown":
            self.ended.add(report.nodeid)


def main(report: str, seconds: str, *arguments: str) -> None:
    # Ends a run that hangs even if the process that should kill it has died.
    faulthandler.dump_traceback_later(float(seconds), exit=True)
    Path(report).write_text(json.dumps({"complete": False}))
    tally = Tally()
    status = pytest.main([*arguments, "-p", "no:faulthandler"], plugins=[tally])
    if tally.due:
        complete = tally.ended >= set(tally.due)
    else:
        complete = status == pytest.ExitCode.NO_TESTS_COLLECTED
    result = {
        "complete": complete and not tally.uncollected,
        "due": len(tally.due),
        "passed": len(tally.passed - tally.spoiled),
    }
    Path(report).write_text(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
