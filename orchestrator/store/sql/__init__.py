"""Columns, plain comparisons and prepared statements, which work alike on SQLite and Postgres."""
