"""Growing one tree: the order of splits, the options that restrict them, and the result."""

__all__: list[str] = []
