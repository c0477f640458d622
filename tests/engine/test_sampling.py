from datetime import timedelta

import numpy as np
import pytest

from langgraph_bandit.engine.sampling import FLOOR, JudgeSampler
from langgraph_bandit.events import Routed
from langgraph_bandit.settings import Quota

DAY = 86_400


def sample(quotas, times, information=None, first_step=0):
    """The logged chance and the judges asked, for a task at each of `times`."""
    sampler, rng = JudgeSampler(quotas), np.random.default_rng(0)
    picks = []
    for step, now in enumerate(times):
        chance, judges = sampler.pick(None if information is None else information[step], now, rng)
        sampler.observe(
            Routed(str(step), None, now, first_step + step, "drawn", ("a",), None, judges=judges)
        )
        picks.append((chance, judges))
    chances, judges = zip(*picks, strict=True)
    return np.array(chances), np.array([bool(names) for names in judges]), judges


def test_a_full_rate_judges_every_task_with_certainty():
    information = np.random.default_rng(1).exponential(size=300)
    chances, judged, _ = sample([Quota("j")], range(300), information)
    assert judged.all()
    assert (chances == 1).all()


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.5, 0.9])
def test_a_rate_is_met_and_favours_uncertain_tasks(rate):
    information = np.random.default_rng(1).exponential(size=5000)
    chances, judged, _ = sample([Quota("j", rate)], range(5000), information)
    assert judged.mean() == pytest.approx(rate, rel=0.06)
    assert chances.min() >= FLOOR * rate
    assert information[judged].mean() > information[~judged].mean() + 0.2


def test_the_logged_chance_undoes_the_selection():
    information = np.random.default_rng(1).exponential(size=20_000)
    chances, judged, _ = sample([Quota("j", 0.2)], range(20_000), information)
    assert information[judged].mean() > 1.5
    assert np.mean(judged * information / chances) == pytest.approx(1, abs=0.04)


def test_a_rare_judge_sees_only_tasks_of_the_frequent_one():
    _, _, judges = sample([Quota("cheap", 0.8), Quota("dear", 0.05)], range(2000))
    assert set(judges) == {(), ("cheap",), ("cheap", "dear")}


@pytest.mark.parametrize("tasks_a_day", [500, 5000])
def test_a_limit_is_spread_over_each_period(tasks_a_day):
    times = np.arange(4 * tasks_a_day) * DAY / tasks_a_day
    chances, judged, _ = sample([Quota("j", limit=100, per=timedelta(days=1))], times)
    daily = judged.reshape(4, -1).sum(axis=1)
    assert (daily >= 80).all()
    assert (daily <= 120).all()
    assert chances.min() >= FLOOR * 100 / (tasks_a_day + 2)


def test_a_burst_uses_much_of_the_limit_and_no_more():
    _, judged, _ = sample([Quota("j", limit=100, per=timedelta(days=1))], np.arange(3000) / 1000)
    assert 60 <= judged.sum() <= 110


def test_a_restart_does_not_spend_the_limit_again():
    quota = Quota("j", limit=100, per=timedelta(days=1))
    _, judged, _ = sample([quota], np.arange(2000), first_step=1_000_000)
    assert judged.sum() <= 10


def test_traffic_below_the_limit_is_all_judged():
    chances, _, _ = sample([Quota("j", limit=100, per=timedelta(days=1))], np.arange(90) * DAY / 30)
    assert (chances == 1).all()
