"""The Backend protocol, binning, prediction and integer casts on an NVIDIA GPU.

The kernels are the CUDA C++ files in `kernels/`, compiled on first use. Only `gpu.py` knows CuPy.
"""

__all__: list[str] = []
