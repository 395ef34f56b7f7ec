"""LiteLLM's proxy on loopback, offline, in front of a scripted server."""

import contextlib
import json
import os
import socket
import sys
from pathlib import Path

from support.servers import process, wait_until

KEY = "sk-spinguard-test-0123456789abcdef"
OFFLINE = ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "POLICY_TEMPLATES", "AUTOROUTER_PRESETS"]

# A callback that writes down what LiteLLM bills.
LEDGER = """
import json
from litellm.integrations.custom_logger import CustomLogger

class Ledger(CustomLogger):
    async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
        with open("bills.jsonl", "a") as file:
            print(json.dumps(kwargs["standard_logging_object"]["completion_tokens"]), file=file)

ledger = Ledger()
"""


@contextlib.contextmanager
def gateway(upstream, folder, config):
    """The URL of a gateway with `config`. Its model "m" is on OpenAI's APIs, and "claude" on Anthropic's."""
    models = {"m": ("openai/m", f"{upstream}/v1"), "claude": ("anthropic/claude", upstream)}
    config["model_list"] = [
        {"model_name": name, "litellm_params": {"model": model, "api_base": base, "api_key": "none"}}
        for name, (model, base) in models.items()
    ]
    config["general_settings"] = {"master_key": KEY}
    config["litellm_settings"]["callbacks"].append("ledger.ledger")
    (folder / "ledger.py").write_text(LEDGER)
    (folder / "config.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("litellm"), "--config", "config.yaml", "--host", "127.0.0.1"]
    environment = os.environ | {f"LITELLM_LOCAL_{name}": "True" for name in OFFLINE} | {"HOME": str(folder)}
    log = folder / "log"
    with (
        log.open("w") as file,
        process([*command, "--port", str(port)], cwd=folder, env=environment, stdout=file, stderr=file) as child,
    ):
        wait_until(lambda: child.poll() is not None or "Uvicorn running" in log.read_text(), 400)
        assert child.poll() is None, log.read_text()
        yield f"http://127.0.0.1:{port}"


def bills(folder):
    """The output tokens of each request that was billed."""
    path = folder / "bills.jsonl"
    return list(map(int, path.read_text().split())) if path.exists() else []
