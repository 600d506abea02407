import os

from hypothesis import settings

import shunlu  # noqa: F401 - it turns off ONNX Runtime's telemetry, before any test imports that.

# Ray forks to start its processes. By default gRPC restarts its threads in a forked child, and
# they abort it now and then, before it reaches `exec`. No test uses gRPC in such a child.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
