"""Alembic's entry point. It runs inside the transaction that `migrate` has locked."""

from alembic import context

from pausepoint.store.migrate import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
