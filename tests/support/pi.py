"""The real Pi coding agent, as .ci/hosts/pi.sh installs it, with the extension and a folder of its own."""

import contextlib
import json
import os
import queue
import subprocess
import threading

from spinguard.cli import main
from support.servers import process

MODEL = {"id": "smol", "contextWindow": 128_000, "maxTokens": 700}
PATIENCE = 120  # Seconds. Pi takes a few to start.


class Home:
    """Pi's folder and a project, with `url` as the server of the model."""

    def __init__(self, root, url, api="openai-completions"):
        self.folder, self.project = root / "agent", root / "project"
        self.folder.mkdir()
        self.project.mkdir()
        local = {"baseUrl": f"{url}/v1", "api": api, "apiKey": "none", "models": [MODEL]}
        (self.folder / "models.json").write_text(json.dumps({"providers": {"local": local}}))
        self.command = ["pi", "--offline", "--no-session", "--provider", "local", "--model", "smol"]
        quiet = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
        self.env = {**os.environ, **quiet, "HOME": str(root), "PI_CODING_AGENT_DIR": str(self.folder)}

    def install(self, *flags):
        assert main(["pi", "install", "--dir", str(self.folder), *flags]) == 0
        return self

    def configure_pi(self, **settings):
        (self.folder / "settings.json").write_text(json.dumps(settings))

    def print(self, *arguments):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 5 * PATIENCE}
        return subprocess.run([*self.command, "--print", *arguments], env=self.env, cwd=self.project, **options)

    @contextlib.contextmanager
    def start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with process([*self.command, "--mode", "rpc"], env=self.env, cwd=self.project, **pipes) as child:
            pi = Pi(child)
            pi.wait_for(lambda event: event.get("method") == "setStatus")
            yield pi


class Pi:
    """Pi in RPC mode, which reports all that its terminal would show."""

    def __init__(self, child):
        self.child, self.events, self._unread = child, [], queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with contextlib.suppress(ValueError):  # The pipe is closed when the test ends.
            for line in self.child.stdout:
                self._unread.put(json.loads(line))

    def wait_for(self, matches):
        while True:
            self.events.append(event := self._unread.get(timeout=PATIENCE))
            assert event["type"] != "extension_error", event
            if matches(event):
                return event

    def call(self, type, **fields):
        self.child.stdin.write(json.dumps({"type": type, **fields}).encode() + b"\n")
        self.child.stdin.flush()
        return self.wait_for(lambda event: event["type"] == "response")

    def command(self, line):
        """Type a command, and return the notice that answers it."""
        self.events.clear()
        assert self.call("prompt", message=line)["data"] == {"disposition": "handled"}
        return self.notices()[-1]

    def ask(self, message):
        """Type a message, and wait until a run ends that no retry follows."""
        self.events.clear()
        self.call("prompt", message=message)
        self.wait_for(self._is_last)

    def _is_last(self, event):
        if event["type"] != "agent_settled":
            return False
        return not event["aborted"] or any("giving up" in notice for notice in self.notices())

    def notices(self):
        return [event["message"] for event in self.events if event.get("method") == "notify"]

    def status(self):
        return [event["statusText"] for event in self.events if event.get("method") == "setStatus"][-1]

    def answer(self):
        return self.call("get_last_assistant_text")["data"]["text"]
