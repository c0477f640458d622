import subprocess
import sys
from pathlib import Path

import pytest

from langgraph_bandit.errors import InvalidInput, InvalidSettings
from langgraph_bandit.judges import PytestJudge, junit_score

QUICK = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
TESTS = {
    "test_a.py": "from calc import double\ndef test_zero(): assert double(0) == 0",
    "test_b.py": (
        "import pytest, calc\n"
        "@pytest.mark.parametrize('n', [1, 2, 3])\n"
        "def test_double(n): assert calc.double(n) == 2 * n"
    ),
}
RIGHT = "def double(n): return 2 * n"
WRONG = "def double(n): return 0"
PASS_EVERYTHING = """
import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""


def unless_zero(action):
    return f"import os, pytest, sys\ndef double(n):\n    if n: {action}\n    return 0"


def judged(files, tests=TESTS, **options):
    judge = PytestJudge(tests, lambda outputs: outputs, env=QUICK, attempts=1, **options)
    return judge.submit({}, files).result()


@pytest.mark.parametrize(
    ("code", "score"),
    [
        pytest.param(RIGHT, 1, id="right"),
        pytest.param(WRONG, 0.25, id="wrong"),
        pytest.param("def double(", 0, id="syntax error"),
        pytest.param(unless_zero("pytest.skip()"), 0.25, id="skip"),
        pytest.param(unless_zero("pytest.xfail()"), 0.25, id="xfail"),
        pytest.param("import pytest; pytest.skip(allow_module_level=True)", 0, id="skip modules"),
        pytest.param(unless_zero("os._exit(0)"), 0, id="hard exit"),
        pytest.param(unless_zero("pytest.exit(returncode=0)"), 0, id="pytest exit"),
        pytest.param(f"open('tests/test_b.py', 'w').close()\n{WRONG}", 0, id="empties a test"),
    ],
)
def test_only_tests_that_pass_count(code, score):
    assert judged({"calc.py": code}).score == (score,)


def test_the_agents_own_tests_and_settings_are_ignored():
    files = {
        "calc.py": WRONG,
        "tests/test_b.py": "def test_double(): pass",
        "tests/test_extra.py": "def test_nothing(): pass",
        "tests/conftest.py": PASS_EVERYTHING,
        "conftest.py": PASS_EVERYTHING,
        "pytest.ini": "[pytest]\naddopts = -k zero",
        "pytest.py": "raise SystemExit(0)",
    }
    assert judged(files).score == (0.25,)


def test_tests_in_the_agents_folder_are_those_from_before_it_ran(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "src").mkdir()
    for name, source in TESTS.items():
        (tmp_path / "tests" / name).write_text(source)
    judge = PytestJudge(tmp_path / "tests", tmp_path, env=QUICK)
    (tmp_path / "src/calc.py").write_text(WRONG)
    (tmp_path / "tests/test_b.py").unlink()
    before = sorted(tmp_path.rglob("*"))

    assert judge.submit({}, {}).result().score == (0.25,)
    assert sorted(tmp_path.rglob("*")) == before
    assert judge.source == "tests"

    read_too_late = PytestJudge(lambda inputs: tmp_path / "tests", tmp_path, attempts=1)
    assert read_too_late.submit({}, {}).result().error == "InvalidSettings"


def test_code_that_never_ends_scores_zero():
    code = unless_zero("__import__('time').sleep(600)")
    assert judged({"calc.py": code}, time_limit=8).score == (0,)


def test_the_code_does_not_see_our_keys(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "secret")
    tests = {"test_env.py": "import os\ndef test(): assert 'SOME_API_KEY' not in os.environ"}
    assert judged({}, tests).score == (1,)


def test_the_interpreter_may_be_a_relative_path(monkeypatch):
    monkeypatch.chdir(sys.prefix)
    python = Path(sys.executable).relative_to(sys.prefix)
    assert judged({"calc.py": RIGHT}, python=python).score == (1,)


def test_a_fault_in_the_set_up_is_not_a_zero(tmp_path):
    assert judged({"calc.py": RIGHT}, {"checks.py": ""})[:2] == (None, "InvalidSettings")
    assert judged({"calc.py": RIGHT}, python=tmp_path / "python").error == "FileNotFoundError"
    with pytest.raises(InvalidSettings, match="no test files"):
        PytestJudge(tmp_path / "missing", tmp_path)


def test_a_file_name_cannot_leave_the_folder(tmp_path):
    assert judged({str(tmp_path / "calc.py"): RIGHT}).error == "InvalidInput"
    assert not (tmp_path / "calc.py").exists()


def test_junit_from_a_real_run_that_was_cut_short(tmp_path):
    (tmp_path / "test_x.py").write_text(
        "import pytest\n"
        "def test_passes(): pass\n"
        "def test_fails(): assert False\n"
        "def test_skips(): pytest.skip()\n"
        "def test_exits(): pytest.exit(returncode=0)\n"
    )
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml=r.xml"], cwd=tmp_path, env=QUICK)
    assert junit_score(tmp_path / "r.xml") == 0


@pytest.mark.parametrize(
    "xml",
    [
        '<testsuite><testcase name="a"/><testcase name="b"><error/></testcase></testsuite>',
        '<testsuites><testsuite><testcase name="a"/></testsuite>'
        '<testsuite><testsuite><testcase name="b"><skipped/></testcase></testsuite></testsuite>'
        "</testsuites>",
        '<testsuites><testcase name="a"/><testcase name="b"><failure/></testcase></testsuites>',
        '<testsuite><testcase name="a"/><testcase name="b" status="notrun"/></testsuite>',
    ],
    ids=["one suite", "nested suites", "no suite, as from Node", "disabled, as from GoogleTest"],
)
def test_junit_dialects(tmp_path, xml):
    (tmp_path / "r.xml").write_text(xml)
    assert junit_score(tmp_path / "r.xml") == 0.5


@pytest.mark.parametrize("xml", [None, "", "<testsuite", "<html/>", "<testsuites/>"])
def test_junit_that_says_nothing_is_refused(tmp_path, xml):
    if xml is not None:
        (tmp_path / "r.xml").write_text(xml)
    with pytest.raises(InvalidInput, match=r"r\.xml"):
        junit_score(tmp_path / "r.xml")
