"""The CPU backend: Numba kernels on the thread pool."""

__all__: list[str] = []
