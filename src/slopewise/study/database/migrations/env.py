"""Alembic runs this file, on the connection and in the transaction that `Database` hands it."""

from alembic import context

from slopewise.study.database.schema import VERSION_TABLE, metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table=VERSION_TABLE,
    render_as_batch=True,
)
context.run_migrations()
