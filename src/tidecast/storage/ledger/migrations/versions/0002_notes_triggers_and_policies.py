"""Add the notes of a forecast, the trigger of a retraining, and the policy that a decision sets."""

from alembic import op
from sqlalchemy import JSON, Column, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("forecasts", Column("notes", JSON))
    op.add_column("attempts", Column("trigger", Text))
    op.add_column("decisions", Column("policy", JSON))
