"""A score from the JUnit XML report that most test runners and CI systems write."""

from os import PathLike
from xml.etree import ElementTree

from langgraph_bandit.errors import InvalidInput


def junit_score(path: str | PathLike[str]) -> float:
    """The share of the report's tests that passed. A skipped test did not."""
    try:
        cases = list(ElementTree.parse(path).iter("testcase"))
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise InvalidInput(f"Cannot read {path} as JUnit XML: {error}") from error
    if not cases:
        raise InvalidInput(
            f"{path} lists no tests, so it gives no score. If that means failure, send a reward "
            "of 0."
        )
    # When pytest is cut short it leaves a nameless case, and omits the tests still to come.
    if not all(case.get("name") for case in cases):
        return 0.0
    return sum(_passed(case) for case in cases) / len(cases)


def _passed(case: ElementTree.Element) -> bool:
    spoiled = any(child.tag in ("failure", "error", "skipped") for child in case)
    return not spoiled and case.get("status") not in ("notrun", "disabled", "skipped")
