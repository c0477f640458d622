"""One router's decisions as arrays, with a position for each in the order logged."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np
from sqlalchemy import ColumnElement, Connection, func, select

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.estimators.sample import Rows
from langgraph_bandit.events import KEEP, PER_ARM, Routed, Setup
from langgraph_bandit.records import Kind
from langgraph_bandit.report.columns import (
    Codes,
    Index,
    Parser,
    flags,
    floats,
    keys,
    read_columns,
    small_floats,
)
from langgraph_bandit.store.rows import to_routed
from langgraph_bandit.store.schema import decisions as table

KINDS: tuple[Kind, ...] = get_args(Kind)
NO_ARM = -1

_NEGLIGIBLE = 1e-12  # a chance whose weight would overflow counts as none


class Decisions:
    """Arrays over arms follow `arms`: today's first, then those of earlier setups.

    Attributes:
        setup: The settings in force.
        latest: The last decision.
        probability: (arms, n) The chance in one draw by the router.
        eligible: (arms, n) Whether the arm could be drawn.
        prediction: (arms, n) NaN where the policy made none.
        trial: (arms, n) The chance of running on the side.
        drawn: The distinct arms that each `draws_code` stands for.
        baseline: The position of the baseline's choice, or `NO_ARM`.
        judged: Whether any judge was asked.
        judges: The names of all that ever were.
        task: The position of a trial's parent; for other decisions, their own.
        escalations: The positions of a cascade's choices between keeping and deferring.
        drafts: For each of those, the position of the cheap attempt that it followed.
    """

    def __init__(
        self,
        conn: Connection,
        setups: Mapping[str, Setup],
        where: ColumnElement[bool],
        setup: Setup | None,
    ) -> None:
        last = conn.execute(
            select(table).where(where).order_by(table.c.seq.desc()).limit(1)
        ).first()
        self.latest: Routed | None = to_routed(last, setups) if last else None
        self.setups = list(setups.values())
        self.setup = setup or (self.latest.setup if self.latest else self.setups[-1])
        self.arms = tuple(dict.fromkeys(arm for s in (self.setup, *self.setups) for arm in s.arms))
        self.position = {name: position for position, name in enumerate(self.arms)}
        self.count = conn.execute(select(func.count()).where(where)).scalar_one()
        shape = len(self.arms), self.count
        self.probability = np.zeros(shape, np.float32)
        self.eligible = np.zeros(shape, bool)
        self.prediction = np.full(shape, np.nan, np.float16)
        self.trial = np.zeros(shape, np.float32)  # takes no memory until it is written to
        self._read(conn, where)
        self._link(conn, where)

    def of_kind(self, *kinds: Kind) -> Mask:
        wanted: Mask = np.array([kind in kinds for kind in KINDS])
        return wanted.take(self.kind)

    def under(self, setups: Sequence[bool]) -> Mask:
        """The decisions made under the setups marked, given in the order of `setups`."""
        return np.array(setups, dtype=np.bool_).take(self.setup_code)

    def version(self, arm: str) -> str | None:
        """The version of the arm that was used last."""
        for setup in (self.setup, *(self.setups[code] for code in self._latest_first)):
            if arm in setup.index:
                return setup.versions[setup.index[arm]]
        return None

    def router_chance(self, arm: int) -> Floats:
        """The arm's chance of being among the router's draws."""
        chance: Floats = self.probability[arm]
        if self._draw_counts is not None:
            chance = (1 - (1 - chance.astype(float)) ** self._draw_counts).astype(np.float32)
        return chance

    def _read(self, conn: Connection, where: ColumnElement[bool]) -> None:
        setup_codes = Codes([setup.id for setup in self.setups])
        draws, judges, arm_codes, c = Codes(), Codes([""]), Codes([None, *self.arms]), table.c
        self._filled = 0

        def note_setups(ids: Sequence[str]) -> Rows:
            self._chunk_setups = setup_codes(ids)
            return self._chunk_setups

        parsers: dict[ColumnElement[Any], Parser] = {
            c.id: keys,
            c.setup: note_setups,
            c.per_arm: self._unpack,
            c.at: floats,
            c.kind: Codes(KINDS),
            c.draws: draws,
            c.audited: flags,
            c.audit_rate: small_floats,
            c.judge_rate: small_floats,
            c.judges: judges,
            c.baseline: arm_codes,
            c.rollout: small_floats,
        }
        read = dict(zip(parsers, read_columns(conn, parsers, where, c.seq), strict=True))
        self.setup_code: Rows = read[c.setup]
        self.at: Floats = read[c.at]
        self.kind: Rows = read[c.kind]
        self.draws_code: Rows = read[c.draws]
        self.audited: Mask = read[c.audited]
        self.audit_rate: Floats = read[c.audit_rate]
        self.judge_rate: Floats = read[c.judge_rate]
        self.rollout: Floats = read[c.rollout]
        baselines = read[c.baseline]
        self.index = Index(read[c.id])
        self.judged: Mask = read[c.judges] > 0
        self.judges = {name for names in judges.values for name in names.splitlines()}
        self.baseline = np.where(baselines > len(self.arms), NO_ARM, baselines - 1)
        self.drawn = [
            sorted({self.position[name] for name in names.split("\n")}) for names in draws.values
        ]
        changes = np.flatnonzero(np.diff(self.setup_code, append=-1))
        self._latest_first = list(dict.fromkeys(self.setup_code[changes[::-1]].tolist()))
        counts = np.array([setup.draws for setup in self.setups], dtype=np.int8)
        self._draw_counts = counts[self.setup_code] if (counts > 1).any() else None

    def _unpack(self, blobs: Sequence[bytes]) -> Floats:
        """Spread a chunk's `PER_ARM` records over the arrays by arm."""
        for code in np.unique(self._chunk_setups).tolist():
            rows = np.flatnonzero(self._chunk_setups == code)
            ours = blobs if len(rows) == len(blobs) else [blobs[row] for row in rows.tolist()]
            records = np.frombuffer(b"".join(ours), PER_ARM).reshape(len(rows), -1).T
            arms = [self.position[name] for name in self.setups[code].arms]
            cells = np.ix_(np.array(arms), self._filled + rows)
            probability = records["probability"]
            self.probability[cells] = probability * (probability >= _NEGLIGIBLE)
            self.eligible[cells] = records["eligible"]
            self.prediction[cells] = records["prediction"].clip(0, 1)
            if records["trial"].any():
                self.trial[cells] = records["trial"]
        self._filled += len(blobs)
        return np.empty(0)

    def _link(self, conn: Connection, where: ColumnElement[bool]) -> None:
        def parents(kind: Kind) -> tuple[Rows, Rows]:
            children = np.flatnonzero(self.of_kind(kind))
            if not len(children):
                return children, children
            of_kind = where & (table.c.kind == kind)
            (ids,) = read_columns(conn, {table.c.parent_id: keys}, of_kind, table.c.seq)
            found = self.index.find(ids)
            return children[found >= 0], found[found >= 0]

        trials, tried = parents("trial")
        self.has_trials = bool(len(trials))
        self.task: Rows = np.arange(self.count)
        self.task[trials] = tried
        self.escalations, self.drafts = parents("escalation")
        if len(self.drafts):
            # To always use a cascade's first arm is to always keep its answer.
            self.baseline[self.baseline == 0] = self.position[KEEP]
