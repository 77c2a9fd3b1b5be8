"""`fit`: several kinds of model, each trained in folds, blended into one forest."""
