"""The model repository, and scoring through ONNX Runtime."""
