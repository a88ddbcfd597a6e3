"""A PostgreSQL statement that gets no answer."""

import psycopg
import pytest

from slopewise.study.database.silence import cursor_with_limit


@pytest.mark.parametrize("storage", ["postgres"], indirect=True)
def test_a_silent_connection_is_given_up(storage):
    address = str(storage).replace("+psycopg", "")
    with psycopg.connect(address, autocommit=True, cursor_factory=cursor_with_limit(0.2)) as connection:
        assert connection.execute("SELECT 1").fetchone() == (1,)
        with pytest.raises(psycopg.OperationalError):
            connection.execute("SELECT pg_sleep(20)")
