"""Casts between column types. `api` is the way in."""
