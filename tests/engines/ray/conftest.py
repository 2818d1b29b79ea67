import os
import shutil
import socket
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest

SETTINGS = {
    "GRPC_ENABLE_FORK_SUPPORT": "0",  # Its handlers can crash the process that Ray forks for each client.
    "RAY_AUTH_MODE": "disabled",
    "RAY_worker_niceness": "0",  # By default, a busy machine would starve the actors.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Listen on 127.0.0.1, and look for no other address.
}


class Nodes:
    """A real Ray cluster on loopback. Each node's processes see its name in NODE_NAME."""

    def __init__(self, folder):
        from ray.cluster_utils import Cluster

        self.folder, self.copies = folder, folder / "copies"
        self.copies.mkdir()
        self.cluster = Cluster(enable_token_auth=False)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.client_port = free.getsockname()[1]
        self.add("head", include_dashboard=False, ray_client_server_port=self.client_port)
        self.execution = {"engine": "ray", "address": self.cluster.address}

    def add(self, name, **options):
        with (
            patch.dict(os.environ, NODE_NAME=name, TMPDIR=str(self.copies)),
            # Even with the dashboard off, this process would ask the clouds' metadata addresses where it is.
            patch("ray._private.services.start_api_server", return_value=(None, None)),
        ):
            for variable in [variable for variable in os.environ if variable.startswith("ANTHROPIC_")]:
                del os.environ[variable]
            return self.cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", **options)

    def leftovers(self):
        """The copies of the project and the processes working in them, once they have had time to go."""
        for _ in range(200):
            working = psutil.process_iter(["cwd", "cmdline"])
            left = [p.info for p in working if (p.info["cwd"] or "").startswith(str(self.copies))]
            if not (left := left + list(self.copies.glob("whatifd-*"))):
                break
            time.sleep(0.1)
        return left

    def files_with(self, text):
        """Ray's own files that hold some text."""
        files = (path for path in (self.folder / "ray").rglob("*") if path.is_file())
        return [path for path in files if text.encode() in path.read_bytes()]


@contextmanager
def head_node():
    if [name for name, link in psutil.net_if_stats().items() if link.isup] != ["lo"]:
        pytest.fail("Ray may start only in a network namespace that has only loopback. Use nox -s ray.")
    folder = Path(tempfile.mkdtemp(prefix="ray-")).resolve()  # Short, since it will hold Unix sockets.
    with patch.dict(os.environ, SETTINGS, RAY_TMPDIR=str(folder)):
        nodes = Nodes(folder)
        yield nodes
        nodes.cluster.shutdown()
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session")
def _cluster():
    with head_node() as nodes:
        nodes.second = nodes.add("second")
        yield nodes


@pytest.fixture
def lone_head(_cluster):
    """A cluster of its own, for a test that breaks it."""
    with head_node() as nodes:
        yield nodes


@pytest.fixture
def nodes(_cluster):
    yield _cluster
    assert _cluster.leftovers() == []
