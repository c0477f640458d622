"""Logs a user's past tasks, to be learned from but never taken for draws."""

import time
from collections import Counter
from collections.abc import Iterable

from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.events import WHOLE, Event, Rewarded, Score, derived_id
from langgraph_bandit.features import Featurizer
from langgraph_bandit.rewards import check_score
from langgraph_bandit.runtime.worker import Worker
from langgraph_bandit.store.append import append

RECORDS_PER_TRANSACTION = 500


def import_records(
    worker: Worker, featurizer: Featurizer, records: Iterable[tuple[str, str, float]]
) -> int:
    arms = worker.engine.setup.arms
    checked = [_checked(number, record, arms) for number, record in enumerate(records, start=1)]
    # Ids follow from the content, so an import can run at every start, or again after a crash.
    repeats: Counter[tuple[str, str, Score]] = Counter()
    by_id = {}
    for record in checked:
        repeats[record] += 1
        by_id[derived_id(worker.router, record, repeats[record])] = record
    ids, added = list(by_id), 0
    for start in range(0, len(ids), RECORDS_PER_TRANSACTION):
        page = ids[start : start + RECORDS_PER_TRANSACTION]
        with worker.store.read() as conn:
            known = {case.routed.id for case in worker.reader.cases(conn, page, upto=0)}
        events: list[Event] = []
        for decision_id in (each for each in page if each not in known):
            (text, arm, score), now = by_id[decision_id], time.time()
            events.append(worker.engine.imported(decision_id, featurizer.features(text), arm, now))
            events.append(Rewarded(decision_id, WHOLE, "outcome", "", score, now))
            added += 1
        if events:
            with worker.store.write() as conn:
                append(worker.store, conn, worker.router, events)
    return added


def _checked(
    number: int, record: tuple[str, str, float], arms: tuple[str, ...]
) -> tuple[str, str, Score]:
    try:
        text, arm, reward = record
        if not isinstance(text, str):
            raise TypeError(f"its text is a {type(text).__name__}.")
        if arm not in arms:
            raise ValueError(f"{arm!r:.60} is not one of the arms {list(arms)}.")
        (value,) = check_score(reward)
    except (TypeError, ValueError) as error:
        raise InvalidInput(
            f"Record {number} is no (text, arm, reward), so nothing was imported: {error}"
        ) from None
    return text, arm, (value,)
