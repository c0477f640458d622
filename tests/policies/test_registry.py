import subprocess
import sys

import pytest

from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.policies import UCB1, SubsetPolicy, check_policy_setting, make_policy


def test_an_object_is_copied_with_its_settings():
    mine = UCB1(xi=0.5)
    made = make_policy(mine)
    assert made is not mine
    assert repr(made) == "UCB1(xi=0.5)"


@pytest.mark.parametrize("setting", ["ucb", UCB1, None, ["ucb1"]])
def test_anything_else_is_refused_with_the_names(setting):
    with pytest.raises(InvalidSettings, match="auto, ucb1, discounted_ucb"):
        make_policy(setting)


@pytest.mark.parametrize("setting", ["ucb1", UCB1()])
def test_a_single_arm_policy_cannot_draw_subsets(setting):
    with pytest.raises(InvalidSettings, match="draws=2"):
        check_policy_setting(setting, draws=2)


@pytest.mark.parametrize("name", ["auto", "omd"])
def test_subset_policies_go_by_name(name):
    assert isinstance(make_policy(name, draws=2), SubsetPolicy)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "vowpalwabbit", None)
    with pytest.raises(InvalidSettings, match=r"langgraph-bandit\[vw\]"):
        check_policy_setting("vw", draws=1)


def test_checking_a_name_loads_nothing_heavy():
    script = (
        "import sys; from langgraph_bandit.policies import *\n"
        "for name in POLICY_NAMES: check_policy_setting(name, 1)\n"
        "print(*{'scipy', 'vowpalwabbit'} & set(sys.modules), end='')"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == ""
