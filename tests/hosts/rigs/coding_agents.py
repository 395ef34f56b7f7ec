"""Pi and opencode, run once on a prompt: offline, in a home folder of their own, and against a loopback server."""

import json
import os
import subprocess
from typing import NamedTuple

PATIENCE = 150  # Seconds. An agent that asks again without limit is still running then.


class Outcome(NamedTuple):
    status: int
    events: list  # What the agent printed in its JSON mode.
    errors: str


def pi(url, endpoint, folder, prompt):
    api = {"chat/completions": "openai-completions", "responses": "openai-responses", "messages": "anthropic-messages"}
    base = url if endpoint == "messages" else f"{url}/v1"
    local = {"baseUrl": base, "api": api[endpoint], "apiKey": "none", "models": [{"id": "smol"}]}
    (folder / "models.json").write_text(json.dumps({"providers": {"local": local}}))
    command = ["pi", "--offline", "--no-session", "--provider", "local", "--model", "smol", "--mode", "json"]
    settings = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_CODING_AGENT_DIR": str(folder)}
    return _run([*command, "--print", prompt], folder, settings)


def opencode(url, endpoint, folder, prompt):
    package = {"chat/completions": "openai-compatible", "responses": "openai", "messages": "anthropic"}[endpoint]
    local = {"npm": f"@ai-sdk/{package}", "options": {"baseURL": f"{url}/v1", "apiKey": "none"}, "models": {"smol": {}}}
    config = {
        "provider": {"local": local},
        "enabled_providers": ["local"],
        "model": "local/smol",
        "autoupdate": False,
        "share": "disabled",
        "snapshot": False,
    }
    off = ["AUTOUPDATE", "CLAUDE_CODE", "DEFAULT_PLUGINS", "EXTERNAL_SKILLS", "LSP_DOWNLOAD", "MODELS_FETCH"]
    settings = {f"OPENCODE_DISABLE_{name}": "1" for name in off}
    settings |= {"OPENCODE_PURE": "1", "OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_offline": "true"}
    # With a title given, it does not ask the model for one.
    return _run(["opencode", "run", "--format", "json", "--title", "test", prompt], folder, settings)


def _run(command, folder, settings):
    (folder / "home").mkdir(exist_ok=True)
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder / "home"), "PWD": str(folder), "DO_NOT_TRACK": "1"}
    done = subprocess.run(
        command,
        env=environment | settings,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    events = [json.loads(line) for line in done.stdout.split("\n") if line.startswith("{")]
    return Outcome(done.returncode, events, done.stderr)
