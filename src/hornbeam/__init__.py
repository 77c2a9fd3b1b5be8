"""Gradient-boosted trees behind LightGBM's interface."""

__version__ = "0.1.0"
