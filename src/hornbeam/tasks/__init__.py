"""What a model predicts: the catalogue of objectives, their links, and a model's task."""
