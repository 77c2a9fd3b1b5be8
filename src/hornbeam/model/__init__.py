"""Trained trees: what they are, their file, and predicting from them."""
