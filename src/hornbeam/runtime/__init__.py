"""What every layer stands on: kernels, threads, hashing, portable maths, files, messages."""

__all__: list[str] = []
