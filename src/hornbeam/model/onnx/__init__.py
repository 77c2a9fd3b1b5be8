"""A model as an ONNX graph. Importing any module here needs the `onnx` package."""
