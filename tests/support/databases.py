"""Blank databases for less than it costs to make new ones."""

import psycopg

SHAPE = """
SELECT attrelid::regclass || ' ' || attname || ' ' || atttypid || attnotnull FROM pg_attribute WHERE attrelid >= 16384
UNION ALL SELECT oid::text FROM pg_constraint WHERE oid >= 16384
UNION ALL SELECT oid::text FROM pg_trigger
UNION ALL SELECT setconfig::text FROM pg_db_role_setting ORDER BY 1
"""  # ids below 16384 are the system's own
NAMES = "SELECT oid::regclass::text FROM pg_class WHERE relkind = %s AND relnamespace = 'public'::regnamespace"
OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


class Reused:
    """One Postgres database, put back for each test to the rows and counters that the migrations left. If a test has
    changed the schema or left a connection open, the next gets a new database."""

    def __init__(self, server, blank):
        self._server, self._blank, self._connection = server, blank, None

    def blank(self):
        try:
            if self._connection and self._untouched():
                self._connection.execute(self._restore)
                return self._url
        except psycopg.OperationalError:
            pass  # a test has restarted the server
        self.close()
        self._url = self._server.create_database(like=self._blank)
        self._connection = psycopg.connect(self._url, autocommit=True)
        self._connection.execute("SET session_replication_role = replica")  # no foreign keys, so any order will do
        self._shape, self._restore = self._all(SHAPE), "; ".join(self._steps())
        return self._url

    def close(self):
        if self._connection:
            self._connection.close()

    def _untouched(self):
        return not self._all(f"SELECT pid {OTHERS}") and self._all(SHAPE) == self._shape

    def _steps(self):
        for (table,) in self._all(NAMES, "r"):
            yield f"DELETE FROM {table}"
            for (row,) in self._all(f"SELECT quote_literal(t::text) FROM {table} t"):
                yield f"INSERT INTO {table} OVERRIDING SYSTEM VALUE SELECT ({row}::{table}).*"
        for (sequence,) in self._all(NAMES, "S"):
            ((value, called),) = self._all(f"SELECT last_value, is_called FROM {sequence}")
            yield f"SELECT setval('{sequence}', {value}, {called})"

    def _all(self, query, *values):
        return self._connection.execute(query, values or None).fetchall()
