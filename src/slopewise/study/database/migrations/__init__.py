"""Alembic migrations of the study database. A released one is never edited."""
