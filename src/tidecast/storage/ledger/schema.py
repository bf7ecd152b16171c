"""The ledger's tables. Timestamps are UTC nanoseconds.

Any change here needs a migration in `migrations/versions`.
"""

from functools import partial

import sqlalchemy as sa
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, MetaData, String, Table, Text

from tidecast.spec import QUANTILE_NAMES

REVISION = "0002"
VERSION_TABLE = "tidecast_revision"  # MLflow can share the database, and uses Alembic's default table name.
PRICE_COLUMNS = ("point", *QUANTILE_NAMES)
BASELINE_COLUMNS = tuple(f"baseline_{name}" for name in QUANTILE_NAMES)
MAX_TIMESTAMP_NS = 2**63 - 1

metadata = MetaData()
RequiredColumn = partial(Column, nullable=False)
PrimaryKeyColumn = partial(Column, primary_key=True)

decisions = Table(
    "decisions",
    metadata,
    PrimaryKeyColumn("id", Integer),
    RequiredColumn("at", BigInteger),
    RequiredColumn("name", String(64), index=True),
    RequiredColumn("action", String(16)),
    RequiredColumn("version", Integer),
    RequiredColumn("run_id", String(64)),
    Column("previous", Integer),
    RequiredColumn("actor", Text),
    RequiredColumn("reason", Text),
    RequiredColumn("forced", Boolean),
    RequiredColumn("checks", JSON),
    RequiredColumn("code_version", Text),
    Column("policy", JSON(none_as_null=True)),  # The model's policy, if this decision sets it.
)

# Rows are `deployments.Deployment`.
switches = Table(
    "switches",
    metadata,
    PrimaryKeyColumn("id", Integer),
    RequiredColumn("at", BigInteger),
    RequiredColumn("name", String(64), index=True),
    RequiredColumn("version", Integer),
    RequiredColumn("run_id", String(64)),
)

_IS_CHAMPION = sa.text("role = 'champion'")
forecasts = Table(
    "forecasts",
    metadata,
    PrimaryKeyColumn("name", String(64)),
    PrimaryKeyColumn("as_of", BigInteger),
    PrimaryKeyColumn("horizon", Integer),
    PrimaryKeyColumn("version", Integer),
    RequiredColumn("role", String(16)),
    RequiredColumn("target_time", BigInteger),
    RequiredColumn("written_at", BigInteger),
    RequiredColumn("late", Boolean),
    *(RequiredColumn(name, Double) for name in ("last_close", *PRICE_COLUMNS, *BASELINE_COLUMNS)),
    RequiredColumn("members", JSON),  # Each member's predicted log return, before shrinkage.
    Column("state_id", Integer),  # NULL if the bundle's initial adaptive state was used.
    Column("notes", JSON(none_as_null=True)),  # What was flagged or imputed in the inputs; NULL if nothing was.
    Index(
        "one_champion",
        "name",
        "as_of",
        "horizon",
        unique=True,
        sqlite_where=_IS_CHAMPION,
        postgresql_where=_IS_CHAMPION,
    ),
)

outcomes = Table(
    "outcomes",
    metadata,
    PrimaryKeyColumn("name", String(64)),
    PrimaryKeyColumn("horizon", Integer),
    PrimaryKeyColumn("as_of", BigInteger),
    Column("actual", Double),  # The close at the target time; NULL if the horizon spans missing bars.
)

# Rows are `adaptive_states.StoredAdaptiveState`.
states = Table(
    "states",
    metadata,
    PrimaryKeyColumn("id", Integer),
    RequiredColumn("name", String(64)),
    RequiredColumn("version", Integer),
    RequiredColumn("as_of", BigInteger),
    RequiredColumn("horizons", JSON),
    Index("state_of_version", "name", "version", "as_of", unique=True),
)

# Rows are `rule_results.RuleResult`.
findings = Table(
    "findings",
    metadata,
    PrimaryKeyColumn("id", Integer),
    RequiredColumn("at", BigInteger),
    RequiredColumn("name", String(64)),
    RequiredColumn("version", Integer),
    RequiredColumn("as_of", BigInteger),
    RequiredColumn("rule", String(16)),
    RequiredColumn("status", String(16)),
    Column("value", Double),
    Column("threshold", Double),
    RequiredColumn("reason", Text),
    RequiredColumn("numbers", JSON),
    Index("finding_of_rule", "name", "rule", "id"),
)

attempts = Table(
    "attempts",
    metadata,
    PrimaryKeyColumn("id", Integer),
    RequiredColumn("at", BigInteger),
    RequiredColumn("name", String(64), index=True),
    # The model's name until the attempt ends, then NULL: the constraint allows one open attempt per model.
    Column("open_for", String(64), unique=True),
    RequiredColumn("run", String(64)),
    RequiredColumn("rule", String(16)),
    RequiredColumn("cutoff", BigInteger),
    RequiredColumn("spec", JSON),
    RequiredColumn("launcher", String(16)),
    RequiredColumn("started", Boolean),
    RequiredColumn("state", String(16)),
    Column("version", Integer),
    RequiredColumn("reason", Text),
    Column("ended", BigInteger),
    Column("trigger", Text),  # Why it began. Once it has ended, `reason` holds its result.
)

heartbeats = Table(
    "heartbeats",
    metadata,
    PrimaryKeyColumn("service", String(16)),
    RequiredColumn("at", BigInteger),
    RequiredColumn("problems", JSON),
)
