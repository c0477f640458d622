"""A score from the JUnit XML report that most test runners and CI systems write."""

from os import PathLike, fspath

from langgraph_bandit.errors import InvalidInput


def junit_score(path: str | PathLike[str]) -> float:
    """The share of the report's tests that passed. A skipped or unfinished test did not."""
    from junitparser import JUnitXml, JUnitXmlError

    try:
        report = JUnitXml.fromfile(fspath(path))
    except (OSError, SyntaxError, JUnitXmlError) as error:
        raise InvalidInput(f"Cannot read {fspath(path)!r} as JUnit XML: {error}") from error
    # pytest leaves a case without a name for the test that a run was cut short in.
    passed = [bool(case.name) and case.is_passed for suite in report for case in suite]
    if not passed:
        raise InvalidInput(
            f"{fspath(path)!r} lists no tests, so it gives no score. If that means failure, "
            "send a reward of 0."
        )
    return sum(passed) / len(passed)
