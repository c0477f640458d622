"""Puts an open router together. Importing this loads the database library."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from langgraph_bandit.engine import Engine, Options
from langgraph_bandit.features import Featurizer
from langgraph_bandit.judges import Judge
from langgraph_bandit.runtime.outcomes import Outcomes
from langgraph_bandit.runtime.routing import Routing, Sticky
from langgraph_bandit.runtime.worker import Worker
from langgraph_bandit.store.database import Store


@dataclass(frozen=True)
class Session:
    worker: Worker
    routing: Routing
    outcomes: Outcomes


def open_session(
    store: Store,
    options: Options,
    featurizer: Featurizer,
    *,
    judges: tuple[Judge, ...],
    sticky: Sticky,
    retention: timedelta | None,
    seed: int | None,
) -> Session:
    engine = Engine(options, featurizer, np.random.default_rng())
    worker = Worker(store, engine, judges, retention, seeded=seed is not None)
    if seed is not None:
        # Neither a reopened router nor a second worker may repeat another's random numbers.
        engine.rng = np.random.default_rng([seed, worker.claim_number()])
    return Session(worker, Routing(worker, featurizer, sticky), Outcomes(worker))
