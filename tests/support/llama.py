"""llama-server with SmolLM2, as .ci/hosts/llama.sh installs them."""

import contextlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path

from support.servers import fetch, process, request, wait_until

THINKING = [
    *("--chat-template-file", Path(__file__).parents[1] / "hosts" / "rigs" / "think_tools.jinja"),
    *("--reasoning", "on", "--reasoning-format", "deepseek"),
]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def llama_server(*flags):
    """The URL of a greedy server. It has no prompt cache, with which output changes between runs."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [os.environ["SPINGUARD_LLAMA_SERVER"], "-m", os.environ["SPINGUARD_GGUF"], "--alias", "smol"]
    command += ["--host", "127.0.0.1", "--port", str(port), "-c", "8192", "-np", "1", "--temp", "0"]

    def is_ready():
        assert server.poll() is None, "llama-server exited"
        with contextlib.suppress(ConnectionError), request(url, "/health", None, method="GET") as response:
            return response.status == 200

    with process(
        [*command, "--offline", "--no-webui", "--no-cache-prompt", *flags], stderr=subprocess.DEVNULL
    ) as server:
        wait_until(is_ready, 120)
        yield url


def seconds_until_idle(url):
    start = time.monotonic()
    wait_until(lambda: not any(slot["is_processing"] for slot in json.loads(fetch(url, "/slots", None, method="GET"))))
    return time.monotonic() - start
