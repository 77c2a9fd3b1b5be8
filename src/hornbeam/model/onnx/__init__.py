"""A model as an ONNX graph."""

try:
    import onnx  # noqa: F401
except ImportError as error:
    raise ImportError("Exporting needs the onnx package: pip install onnx") from error
