"""The log's tables.

`decisions`, `runs` and `rewards` share one sequence per router, handed out by `routers.head`.
Locking that row orders the writers, so a reader that has seen `seq` has seen all before it.
Times are seconds since the epoch.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()


def _index_where_set(table: str, column: str, *rest: str) -> Index:
    present = text(f"{column} IS NOT NULL")
    return Index(f"{table}_{column}", column, *rest, sqlite_where=present, postgresql_where=present)


formats = Table("bandit_format", metadata, Column("version", Integer, primary_key=True))

routers = Table(
    "bandit_routers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("head", BigInteger, nullable=False),
    # Raised by each `forget`, which tells workers to drop what they hold in memory.
    Column("epoch", Integer, nullable=False),
    # Decisions up to this seq have had their silence counted as success.
    Column("silenced", BigInteger, nullable=False, default=0),
)

setups = Table(
    "bandit_setups",
    metadata,
    Column("id", Text, primary_key=True),
    Column("router", Text, nullable=False),
    Column("settings", Text, nullable=False),  # events.Setup as JSON
)

# The columns of the next three tables are the fields of events.Routed, Ran and Rewarded.
decisions = Table(
    "bandit_decisions",
    metadata,
    Column("router", Text, nullable=False),
    Column("seq", BigInteger, nullable=False),
    Column("id", Text, primary_key=True),
    Column("setup", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("step", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("draws", Text, nullable=False),  # names, one a line
    Column("audited", Boolean, nullable=False),
    Column("audit_rate", Double, nullable=False),
    Column("judge_rate", Double, nullable=False),
    Column("judges", Text, nullable=False),  # names, one a line
    Column("on_trial", Boolean, nullable=False),
    Column("baseline", Text),
    Column("proposed", Text),
    Column("rollout", Double, nullable=False),
    Column("parent_id", Text),
    Column("within", Text),
    Column("thread_id", Text),
    Column("standalone", Boolean, nullable=False),
    Column("reserved", Double),  # the USD that the drawn arms were expected to cost, for a Cap
    Column("per_arm", LargeBinary, nullable=False),  # events.PER_ARM records
    Column("pacing", LargeBinary),  # little-endian float64
    Column("features", LargeBinary),  # little-endian float16
    Index("bandit_decisions_seq", "router", "seq", unique=True),
    Index("bandit_decisions_at", "router", "at"),
    _index_where_set("bandit_decisions", "thread_id", "router", "seq"),
    _index_where_set("bandit_decisions", "parent_id"),
    _index_where_set("bandit_decisions", "within"),
)

runs = Table(
    "bandit_runs",
    metadata,
    Column("router", Text, nullable=False),
    Column("seq", BigInteger, nullable=False),
    Column("decision_id", Text, primary_key=True),
    Column("arm", Text, primary_key=True),
    Column("part", Text, primary_key=True),
    Column("at", Double, nullable=False),
    Column("status", Text, nullable=False),
    Column("cost", Double),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("seconds", Double),
    Column("model", Text),
    Column("error", Text),
    Index("bandit_runs_seq", "router", "seq", unique=True),
)

rewards = Table(
    "bandit_rewards",
    metadata,
    Column("router", Text, primary_key=True),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("decision_id", Text, nullable=False),
    Column("arm", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("score", Double),  # the mean of its dimensions; NULL retracts
    Column("dimensions", JSON(none_as_null=True)),  # only if there are several
    Column("at", Double, nullable=False),
    Index("bandit_rewards_decision_id", "decision_id"),
)

jobs = Table(
    "bandit_jobs",
    metadata,
    Column("router", Text, nullable=False),
    Column("decision_id", Text, primary_key=True),
    Column("arm", Text, primary_key=True),  # a subset's member, or events.WHOLE
    Column("judge", Text, primary_key=True),
    Column("at", Double, nullable=False),
    Column("status", Text, nullable=False),  # queued, done, failed, expired or dropped
    Column("leases", Integer, nullable=False, default=0),
    Column("leased_by", Text),
    Column("leased_until", Double, nullable=False, default=0.0),
    Column("cost", Double),
    Column("model", Text),
    Column("error", Text),
    Column("payload", LargeBinary),  # the task and the answer; NULL once the job has ended
    Index("bandit_jobs_queue", "router", "status", "at"),
)

snapshots = Table(
    "bandit_snapshots",
    metadata,
    Column("router", Text, primary_key=True),
    Column("learner", Text, primary_key=True),  # a digest of all that shapes the learned state
    Column("seq", BigInteger, nullable=False),
    Column("at", Double, nullable=False),
    Column("arrays", LargeBinary, nullable=False),  # NumPy's .npz
)
