"""Kernels for each kind of device, behind one protocol."""

__all__: list[str] = []
