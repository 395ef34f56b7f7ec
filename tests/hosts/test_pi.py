"""The Pi coding agent, with the proxy as its server. Run with .ci/hosts/pi.sh."""

import json
import os
import subprocess

from support.llama import llama_server, seconds_until_idle
from support.servers import fetch, proxy_process


def test_a_looping_prompt_ends_early_with_a_message_that_names_the_loop(tmp_path):
    with llama_server() as llama, proxy_process(llama) as proxy:
        local = {"baseUrl": f"{proxy}/v1", "api": "openai-completions", "apiKey": "none", "models": [{"id": "smol"}]}
        (tmp_path / "models.json").write_text(json.dumps({"providers": {"local": local}}))
        command = ["pi", "--offline", "--no-session", "--no-tools", "--provider", "local", "--model", "smol"]
        pi = subprocess.run(
            [*command, "--print", "Write a long poem about the sea."],
            env={**os.environ, "PI_OFFLINE": "1", "PI_CODING_AGENT_DIR": str(tmp_path)},
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        print(pi.stdout, pi.stderr)
        assert pi.returncode != 0
        assert "finish_reason: repetition" in pi.stderr
        assert seconds_until_idle(llama) < 0.5
        metrics = fetch(proxy, "/spinguard/metrics", None, method="GET")
        assert b'spinguard_streams_total{endpoint="chat/completions"} 1.0' in metrics
