"""Alembic's entry point. `tidecast.storage.ledger.database` supplies the connection and its transaction."""

from alembic import context

from tidecast.storage.ledger.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
