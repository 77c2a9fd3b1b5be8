"""Linear leaves: in each leaf, a ridge regression on the numeric features of its path."""
