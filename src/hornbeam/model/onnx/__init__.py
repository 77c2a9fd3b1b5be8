"""A model as an ONNX graph."""

try:
    import onnx  # noqa: F401
except ImportError as error:
    raise ImportError(
        "Exporting to ONNX needs the onnx package. Install it with: pip install onnx"
    ) from error
