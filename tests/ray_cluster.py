"""A Ray cluster on this machine's loopback, for tests and benchmarks."""

import os
import secrets
import tempfile
from contextlib import chdir, contextmanager
from unittest.mock import patch

_ALONE = {
    # Despite its name it holds on Linux too: Ray keeps to loopback, and seeks no outside address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
}


@contextmanager
def two_nodes():
    """Gives the cluster. Each node has one CPU, and they work in an empty folder."""
    # A short path, since it will hold sockets.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        own = {"RAY_TMPDIR": home, "RAY_AUTH_TOKEN": secrets.token_hex()}
        with (
            patch.dict(os.environ, _ALONE | own),
            # This process may have read its variables already: econml imports Ray.
            patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
            # Even with no dashboard and no statistics, that process asks the metadata
            # addresses of three clouds where it is running.
            patch("ray._private.node.Node.start_api_server"),
        ):
            from ray.cluster_utils import Cluster

            cluster = Cluster()
            try:
                with chdir(home):
                    for _ in range(2):
                        cluster.add_node(
                            node_ip_address="127.0.0.1",
                            include_dashboard=False,
                            include_log_monitor=False,
                            no_monitor=True,
                            object_store_memory=400 * 2**20,
                        )
                yield cluster
            finally:
                cluster.shutdown()
