"""Scoring rows with a forest: raw scores, leaves and SHAP values."""
