"""Runs a contender on a stream. The peers' runs are kept on disk; ours never are."""

from collections import deque
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np

from benchmarks import ours
from benchmarks.common import Setup
from benchmarks.peers import PACERS, PEERS, Contender
from benchmarks.streams import Lineup, Stream
from langgraph_bandit.replay.simulation import Rows, Trace

OURS = "langgraph-bandit"
CONTENDERS = (OURS, *PEERS)
_RIVALS = PEERS | PACERS
_OPENING = 120


def few_seeds(setup: Setup) -> range:
    """For benchmarks of many scenarios, whose figures are also averaged over tables."""
    return range(max(2, setup.seeds // 3))


def trace(setup: Setup, name: str, stream: Stream) -> Trace:
    """What the contender of this name picks and earns."""
    arms = _our_picks(stream) if name == OURS else _peer_picks(setup, name, stream)
    ran = np.eye(len(stream.table.arms), dtype=bool)[arms]
    return Trace.of(stream.table, np.arange(len(arms)), ran)


def play(contender: Contender, stream: Stream, tasks: int | None = None) -> Rows:
    """The arms that a contender picks when it is told only their rewards, and late."""
    arms = len(stream.table.arms)
    lineups = {0: Lineup(np.ones(arms, bool), [1] * arms), **stream.lineups}
    waiting, picks = deque(), []
    for step, rewards in enumerate(stream.rewards[:tasks]):
        if step in lineups:
            contender.offer(lineups[step])
        arm, ticket = contender.choose(step)
        picks.append(arm)
        waiting.append((ticket, float(rewards[arm])))
        if len(waiting) > stream.delay:
            ticket, reward = waiting.popleft()
            if not np.isnan(reward):
                contender.learn(ticket, reward)
    return np.array(picks)


def _our_picks(stream: Stream) -> Rows:
    if not stream.lineups:
        return ours.replay(stream)
    with (
        TemporaryDirectory() as folder,
        closing(ours.Redeployed(stream, Path(folder, "log.db"))) as router,
    ):
        return play(router, stream)


def _peer_picks(setup: Setup, name: str, stream: Stream) -> Rows:
    peer, table = _RIVALS[name], stream.table
    if not peer.reads_descriptions:
        stream = replace(stream, table=replace(table, descriptions=("",) * len(table.arms)))
    # The key is all that the peer sees, its release, and how it plays a short stream, which
    # changes when its code here does.
    lineups = {step * _OPENING // len(table): lineup for step, lineup in stream.lineups.items()}
    opening = play(peer.build(stream), replace(stream, delay=0, lineups=lineups), _OPENING)
    seen = (stream.vectors, stream.rewards, stream.table.descriptions, stream.lineups)
    conditions = (stream.seed, stream.delay, stream.budget and (stream.budget, table.costs))
    key = joblib.hash((name, peer.version, opening, seen, conditions))
    return joblib.Memory(setup.cache, verbose=0).cache(_play_peer, ignore=["stream"])(
        key, name, stream
    )


def _play_peer(key: str, name: str, stream: Stream) -> Rows:
    return play(_RIVALS[name].build(stream), stream)
