"""Bins, binned rows and training targets."""

__all__: list[str] = []
