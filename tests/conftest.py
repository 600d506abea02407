from hypothesis import settings

import shunlu  # noqa: F401 - it turns off ONNX Runtime's telemetry, before any test imports that.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
