"""Showing a model's work: its metrics, its reasons for each row, and a page with all of it.

Users reach these through `Model.evaluate`, `Model.explain` and `Model.report`.
"""
