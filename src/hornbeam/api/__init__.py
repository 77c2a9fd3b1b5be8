"""LightGBM's Python interface. The public names are those of the `hornbeam` package itself."""
