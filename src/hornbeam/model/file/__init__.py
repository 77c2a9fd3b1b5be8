"""The model file: writing it, and reading ours and LightGBM's."""
