"""Fitted stages that derive the trees' features from the user's columns."""
