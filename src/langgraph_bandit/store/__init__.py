"""The decision log in SQLite or Postgres."""
