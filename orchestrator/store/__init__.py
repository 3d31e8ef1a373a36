"""Tables, transactions and wake-ups. The only place that tells SQLite from Postgres."""
