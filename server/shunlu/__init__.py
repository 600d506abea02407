"""Matches drivers and riders on real roads."""

import os

# Otherwise ONNX Runtime tries to report to its maker, from the moment that it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
