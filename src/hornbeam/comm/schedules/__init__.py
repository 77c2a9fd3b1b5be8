"""Collective algorithms as data: for one rank, a list of steps. Nothing here moves a byte."""

__all__: list[str] = []
