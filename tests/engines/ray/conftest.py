import os
import shutil
import socket
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest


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
        self.second = self.add("second")
        self.execution = {"engine": "ray", "address": self.cluster.address}

    def add(self, name, **options):
        from whatifd.engines.ray.session import on_loopback

        with on_loopback(), patch.dict(os.environ, NODE_NAME=name, TMPDIR=str(self.copies)):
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


@pytest.fixture(scope="session")
def _cluster():
    folder = Path(tempfile.mkdtemp(prefix="ray-")).resolve()  # Short, since it will hold Unix sockets.
    with patch.dict(os.environ, RAY_TMPDIR=str(folder), RAY_AUTH_MODE="disabled"):
        nodes = Nodes(folder)
        yield nodes
        nodes.cluster.shutdown()
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def nodes(_cluster):
    yield _cluster
    assert _cluster.leftovers() == []
