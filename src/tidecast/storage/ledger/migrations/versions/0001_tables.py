"""Create the initial tables."""

from functools import partial

import sqlalchemy as sa
from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Integer, String, Text

revision = "0001"
down_revision = None

RequiredColumn = partial(Column, nullable=False)
PrimaryKeyColumn = partial(Column, primary_key=True)


def upgrade() -> None:
    op.create_table(
        "decisions",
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
    )
    op.create_table(
        "switches",
        PrimaryKeyColumn("id", Integer),
        RequiredColumn("at", BigInteger),
        RequiredColumn("name", String(64), index=True),
        RequiredColumn("version", Integer),
        RequiredColumn("run_id", String(64)),
    )
    quantile_columns = [f"q{percent:02}" for percent in (5, 10, 25, 50, 75, 90, 95)]
    baseline_columns = [f"baseline_{name}" for name in quantile_columns]
    op.create_table(
        "forecasts",
        PrimaryKeyColumn("name", String(64)),
        PrimaryKeyColumn("as_of", BigInteger),
        PrimaryKeyColumn("horizon", Integer),
        PrimaryKeyColumn("version", Integer),
        RequiredColumn("role", String(16)),
        RequiredColumn("target_time", BigInteger),
        RequiredColumn("written_at", BigInteger),
        RequiredColumn("late", Boolean),
        *(RequiredColumn(name, Double) for name in ("last_close", "point", *quantile_columns, *baseline_columns)),
        RequiredColumn("members", JSON),
        Column("state_id", Integer),
    )
    is_champion = sa.text("role = 'champion'")
    op.create_index(
        "one_champion",
        "forecasts",
        ["name", "as_of", "horizon"],
        unique=True,
        sqlite_where=is_champion,
        postgresql_where=is_champion,
    )
    op.create_table(
        "outcomes",
        PrimaryKeyColumn("name", String(64)),
        PrimaryKeyColumn("horizon", Integer),
        PrimaryKeyColumn("as_of", BigInteger),
        Column("actual", Double),
    )
    op.create_table(
        "states",
        PrimaryKeyColumn("id", Integer),
        RequiredColumn("name", String(64)),
        RequiredColumn("version", Integer),
        RequiredColumn("as_of", BigInteger),
        RequiredColumn("horizons", JSON),
    )
    op.create_index("state_of_version", "states", ["name", "version", "as_of"], unique=True)
    op.create_table(
        "findings",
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
    )
    op.create_index("finding_of_rule", "findings", ["name", "rule", "id"])
    op.create_table(
        "attempts",
        PrimaryKeyColumn("id", Integer),
        RequiredColumn("at", BigInteger),
        RequiredColumn("name", String(64), index=True),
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
    )
    op.create_table(
        "heartbeats",
        PrimaryKeyColumn("service", String(16)),
        RequiredColumn("at", BigInteger),
        RequiredColumn("problems", JSON),
    )
