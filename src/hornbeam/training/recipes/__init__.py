"""Recipes fit the stages that derive features. Each is collective, and exact on any ranks."""
