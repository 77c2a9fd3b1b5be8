"""Measuring a model on labelled rows: metrics with intervals, curves, and the columns' shapes.

Results go into model files, so they are the same bits everywhere: sums run in a fixed order, draws
are hashed, and logarithms are portable.
"""
