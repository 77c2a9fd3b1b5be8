"""Shared trees: one structure a round for all outputs, with a vector of values in each leaf."""
