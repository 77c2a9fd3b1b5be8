"""The engine under every front end: `prepare` makes a table ready, and a `Run` trains on it."""
