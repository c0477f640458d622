"""The report's estimates against the truth of outcome tables, beside IPS and vw-estimators."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from estimators.bandits import cressieread, ips, snips
from scipy.stats import gmean

from benchmarks.common import Setup, main, markdown_table
from benchmarks.logged_traffic import Conditions, Traffic, priced, route
from benchmarks.streams import Stream, load_streams
from langgraph_bandit import Budget
from langgraph_bandit.report import Report, build_report
from langgraph_bandit.settings import Quota

PEERS = {"IPS": ips.Estimator, "SNIPS": snips.Estimator, "Cressie-Read": cressieread.Estimator}
JUDGING = (Quota("judge", rate=0.5),)


class Rating(NamedTuple):
    """One arm in one run. It has errors and peers' figures only if the report gives a value."""

    covered: bool
    always_covered: bool
    width: float
    error: float | None = None
    peer_errors: Sequence[float] = ()
    peer_covered: bool = False
    peer_width: float = 0.0


def scenarios(stream: Stream) -> Iterator[tuple[str, Stream, Conditions]]:
    yield "Defaults", stream, Conditions()
    yield "Audit 0.1", stream, Conditions({"audit_rate": 0.1})
    costs = priced(stream).table.costs.mean(axis=0)
    budget = Budget(float(np.sqrt(costs.min() * costs.max())))
    settings = {"audit_rate": 0.25, "quotas": JUDGING, "constraints": [budget]}
    messy = Conditions(settings, follow_ups=0.25, errors=0.1)
    yield "Follow-ups, failovers, a budget, half judged; audit 0.25", priced(stream), messy
    yield "Two draws, half judged", stream, Conditions({"draws": 2, "quotas": JUDGING})


def run(setup: Setup) -> None:
    by_scenario, by_table = defaultdict(list), defaultdict(list)
    for stream in load_streams(setup):
        for seed in range(setup.seeds):
            for name, varied, conditions in scenarios(stream.shuffled(seed)):
                traffic = route(varied, conditions)
                with traffic.stored() as store:
                    ratings = list(_rate(traffic, build_report(store)))
                by_scenario[name] += ratings
                by_table[stream.table.name] += ratings
    setup.write("estimates-coverage", _coverage(by_scenario))
    setup.write("estimates-error", _errors(by_table))


def _rate(traffic: Traffic, report: Report) -> Iterator[Rating]:
    firsts = traffic.routed
    drawn = np.array([routed.kind == "drawn" for routed in firsts])
    eligible = np.array([routed.per_arm["eligible"] for routed in firsts])
    looks = [round(period.until.timestamp()) for period in report.timeline]
    for arm, (name, rated) in enumerate(report.arms.items()):
        counted = drawn & eligible[:, arm]
        truths = (traffic.worth[:, arm] * counted).cumsum() / np.maximum(counted.cumsum(), 1)
        bounds = np.array([period.bounds[name] for period in report.timeline]).T
        truth = truths[-1]
        rating = Rating(
            covered=rated.low <= truth <= rated.high,
            always_covered=np.all((bounds[0] <= truths[looks]) & (truths[looks] <= bounds[1])),
            width=rated.high - rated.low,
        )
        if rated.value is not None:
            values, (low, high) = _peers(traffic, arm, np.flatnonzero(counted))
            rating = rating._replace(
                error=rated.value - truth,
                peer_errors=[value - truth for value in values],
                peer_covered=low <= truth <= high,
                peer_width=high - low,
            )
        yield rating


def _peers(traffic: Traffic, arm: int, tasks: Iterable[int]) -> tuple[list[float], list[float]]:
    """vw-estimators on the same tasks, told each outcome's true chance of being seen."""
    points, interval = [build() for build in PEERS.values()], cressieread.Interval()
    for task in tasks:
        routed = traffic.routed[task]
        seen = routed.setup.arms[arm] in routed.draws and traffic.seen[task] > 0
        chance = routed.router_chances()[arm] * traffic.seen[task] if seen else 1.0
        for peer in (*points, interval):
            peer.add_example(chance, float(traffic.worth[task, arm]) * seen, float(seen))
    return [peer.get() or 0.0 for peer in points], interval.get()


def _coverage(groups: dict[str, list[Rating]]) -> str:
    header = ["Log", "Arms rated", "With a value", "Covered", "Width", "Anytime, all looks"]
    rows = []
    for name, ratings in [*groups.items(), ("All", [r for g in groups.values() for r in g])]:
        valued = [rating for rating in ratings if rating.error is not None]
        rows.append(
            [
                name,
                len(ratings),
                len(valued),
                f"{np.mean([rating.covered for rating in valued]):.1%}",
                f"{np.mean([rating.width for rating in valued]):.3f}",
                f"{np.mean([rating.always_covered for rating in ratings]):.1%}",
                f"{np.mean([rating.peer_covered for rating in valued]):.1%}",
                f"{np.mean([rating.peer_width for rating in valued]):.3f}",
            ]
        )
    return markdown_table([*header, "Cressie-Read covered", "Its width"], rows)


def _errors(groups: dict[str, list[Rating]]) -> str:
    errors = {
        name: np.sqrt(
            np.mean(
                np.square([(r.error, *r.peer_errors) for r in ratings if r.error is not None]),
                axis=0,
            )
        )
        for name, ratings in groups.items()
    }
    errors["Geometric mean"] = gmean(list(errors.values()))
    rows = [
        [name, *(f"{error:.3f}" for error in row), f"{row[0] / row[1]:.2f}"]
        for name, row in errors.items()
    ]
    return markdown_table(["Table", "langgraph-bandit", *PEERS, "Ours over IPS"], rows)


if __name__ == "__main__":
    main(run)
