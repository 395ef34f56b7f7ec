"""One session of Pi: its events go in, and what the extension should do comes out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from spinguard import faults
from spinguard._core import Detection
from spinguard.integrations.pi.messages import Message, calls_in, deltas_of, left_out, prompt_in, text_in, with_text
from spinguard.policy import Action, Compact, GiveUp, Steer, Supervisor, SupervisorEvent, commands
from spinguard.quoting import describe, quote
from spinguard.recovery.resume import is_data
from spinguard.settings import Settings
from spinguard.tools import CallStream, ToolGuard, TurnGuard, notes
from spinguard.tools.canonical import call_text, digest_of
from spinguard.wire import Loop, Reply

_LEVELS = {"detection": "warning", "give_up": "error"}
_SAMPLED_API = "openai-completions"  # Pi's other APIs name the parameters differently, or refuse them.
_NEEDLESS = ("Nothing to compact", "Already compacted")  # How Pi declines to compact a context that is short already.


class Session:
    """Answers each event by the method `_on_<event>`, which sets keys of `_answer`. extension.js acts on those.

    Args:
        path: The settings file, which need not exist.
        fetch_context: Asks Pi for the system prompt and the messages. Only a guard that is about to fire needs them.
    """

    def __init__(self, path: Path, fetch_context: Callable[[], Mapping[str, Any]]) -> None:
        self._path, self._fetch_context = path, fetch_context
        self._answer: dict[str, Any] = {}
        self._settings = Settings()  # As in the file. The supervisor has those of the present model.
        self._model: str | None = None
        self._supervisor = Supervisor(on_event=self._show)
        self._tools, self._turns = ToolGuard(), TurnGuard()
        self._reply: Reply | None = None
        self._asked: str | None = None  # What the user said last...
        self._said, self._work = "", 0  # ...and the last words and a digest of the calls that have followed.
        self._begin_turn()

    def handle(self, event: str, **fields: Any) -> dict[str, Any]:
        """The answer to an event. After a fault, Pi goes on as it would have."""
        self._answer = {}
        known_faults = faults.count()
        try:
            getattr(self, f"_on_{event}")(**fields)
        except Exception:
            faults.report("a step of Pi's goes unguarded")
            self._reply = None
        if faults.count() > known_faults:
            self._notify("a fault of its own left this step unguarded; see spinguard.log in Pi's folder", "error")
        return self._answer

    def _begin_turn(self) -> None:
        self._supervisor.on_user_message()
        self._tools.reset()
        self._next: Action | None = None  # What follows the reply that was stopped, or the calls that were blocked.
        self._stop: tuple[Detection, str] | None = None  # The loop of that reply, and the text that stays of it.
        self._kept: list[str] = []  # Pi's ids of the looped replies that stayed in the context.
        self._calls: dict[str, Any] = {}  # The arguments of the calls that may run, by their ids.
        self._blocked: set[str] = set()
        self._seconds: dict[str, float] = {}
        self._retry: Steer | None = None  # The steer whose sampling the next request takes...
        self._sampled: Steer | None = None  # ...or the present one took.

    def _on_start(self) -> None:
        try:
            self._use(self._load())
        except (OSError, ValueError) as error:
            self._use(Settings())
            self._notify(f"the default settings apply, because of {quote(str(error), 400)}", "error")

    def _on_command(self, line: str) -> None:
        try:  # The file may have changed meanwhile, and one that cannot be read must not be replaced.
            before, failure = self._load().replace(enabled=self._settings.enabled), None
        except (OSError, ValueError) as error:
            before, failure = self._settings, error
        try:
            settings, status = commands.run(line, before)
        except ValueError as error:
            self._notify(str(error), "error")
            return
        self._use(settings)
        self._notify(status, "info")
        if settings is not before:
            try:
                if failure:
                    raise failure
                settings.save(self._path)
            except (OSError, ValueError) as error:
                self._notify(f"this holds only until Pi ends, because of {quote(str(error), 400)}", "warning")

    def _load(self) -> Settings:
        return Settings.load(self._path) if self._path.exists() else Settings()

    def _use(self, settings: Settings) -> None:
        self._settings = settings
        own = self._supervisor.settings = settings.for_model(self._model)
        if own.tools != self._tools.config:
            self._tools, self._turns = ToolGuard(own.tools), TurnGuard(own.tools)
        self._answer["status"] = self._supervisor.status

    def _on_request(self, api: str = "") -> None:
        self._sampled = self._retry if self._retry and self._retry.sampling and api == _SAMPLED_API else None
        self._retry = None
        if self._sampled:
            self._answer["sampling"] = dict(self._sampled.sampling)

    def _on_reply(self, model: str | None = None) -> None:
        if model != self._model:
            self._model = model
            self._use(self._settings)
        settings = self._supervisor.settings
        self._next = self._stop = self._reply = None
        if settings.enabled:
            calls = CallStream(settings.tools)
            self._reply = Reply(settings.config, lambda: prompt_in(self._fetch_context()), check_call=calls.add)

    def _on_update(self, **update: Any) -> None:
        if self._reply and (loops := self._reply.add(deltas_of(**update))):
            self._on_loop(self._reply, loops[0])

    def _on_loop(self, reply: Reply, loop: Loop) -> None:
        settings = self._supervisor.settings
        structured = loop.channel.kind == "tool" or is_data(reply.answer())
        action = self._supervisor.on_detection(loop.detection, structured=structured)
        if action is not None:
            keeps = settings.policy.keep_loop and isinstance(action, Steer) and loop.detection.kind != "tool"
            self._abort(action, loop.detection, reply.text_of(loop) if keeps else "")
        elif not settings.shadow:
            reply.let_through()

    def _abort(self, action: Action, detection: Detection, kept: str = "") -> None:
        self._next, self._stop, self._reply = action, (detection, kept), None
        self._answer["abort"] = True

    def _on_message(self, message: Message) -> None:
        if message["role"] == "user":
            self._on_user_message(message)
        elif message["role"] == "assistant":
            self._on_whole_reply(message)
        elif message["role"] == "toolResult":
            self._on_result(message)

    def _on_user_message(self, message: Message) -> None:
        """Our steers are messages of another role. A turn that the user asks for is never refused."""
        work = str(self._work or "")
        note = self._asked is not None and self._turns.record(self._asked, self._said, work)
        self._asked, self._said, self._work = text_in(message, images=True), "", 0
        self._begin_turn()
        if note and self._turns.is_doubtful(self._asked):
            self._add_note(message, note)

    def _on_whole_reply(self, message: Message) -> None:
        ending, reply = message["stopReason"], self._reply
        self._said = text_in(message) or self._said
        self._calls, self._blocked, self._seconds = {}, set(), {}
        if ending == "error" and self._sampled and not message["content"] and not self._stop:
            self._next = Steer(self._sampled.message)  # The server may have refused the parameters.
        if ending not in ("error", "aborted"):
            if reply and (loops := reply.finish()):
                self._on_loop(reply, loops[0])
            if not self._stop:
                self._check_calls(message)
        self._reply = None
        if self._stop:
            # A short reply may be whole before the abort takes hold. Marked as aborted, none of its calls runs.
            detection, kept = self._stop
            error = f"Stopped by spinguard: {describe(detection)}."
            stays = {"stopReason": "stop", "errorMessage": None, "content": with_text({}, kept)}
            self._answer["changes"] = stays if kept.strip() else {"stopReason": "aborted", "errorMessage": error}

    def _check_calls(self, message: Message) -> None:
        calls = calls_in(message)
        hits = self._tools.check_all((name, arguments) for _, name, arguments in calls)
        self._calls = {call_id: arguments for call_id, _, arguments in calls}
        if (hit := next(filter(None, hits), None)) and (action := self._supervisor.on_detection(hit)):
            if isinstance(action, Steer):
                self._next = action
                self._blocked = {call[0] for call, its_hit in zip(calls, hits, strict=True) if its_hit}
            else:
                self._abort(action, hit)

    def _on_call(self, id: str) -> None:
        if id in self._blocked:
            self._answer["block"] = notes.BLOCKED

    def _on_ran(self, id: str, milliseconds: float = 0) -> None:
        self._seconds[id] = milliseconds / 1000

    def _on_result(self, message: Message) -> None:
        """Pi reports results in the order of their calls, also for a call that it refused as invalid."""
        call_id, name = message["toolCallId"], message["toolName"]
        if call_id in self._blocked or call_id not in self._calls:
            return
        arguments = self._calls[call_id]
        result = ("Error: " if message.get("isError") else "") + text_in(message, images=True)
        self._work = digest_of(f"{self._work}{call_text(name, arguments)}{result}")
        if note := self._tools.record(name, arguments, result, self._seconds.get(call_id)):
            self._add_note(message, note)

    def _add_note(self, message: Message, note: str) -> None:
        if self._supervisor.enabled and not self._supervisor.settings.shadow:
            self._answer["changes"] = {"content": with_text(message, note)}

    def _on_turn_end(self, entry: str) -> None:
        """Pi's turn is one reply and its calls."""
        if self._stop and self._stop[1].strip():
            self._kept.append(entry)
        elif self._stop:
            # Pi sends no aborted reply to the model, but would still hand it to the summariser of a compaction.
            self._answer["edits"] = [left_out(entry)]
            if isinstance(self._next, Compact):
                self._answer["edits"] += map(left_out, self._kept)
                self._kept = []
        elif self._blocked:
            self._follow_up()

    def _on_forgot(self) -> None:
        """After any compaction the model may need to read again what it has read."""
        self._tools.reset()

    def _on_settled(self, aborted: bool = False) -> None:
        if aborted and not self._stop:  # The user did it.
            self._next = None
        self._retry = self._stop = None
        self._follow_up()

    def _on_compacted(self, error: str = "") -> None:
        self._next = self._supervisor.on_compacted(ok=not error or error.startswith(_NEEDLESS))
        self._follow_up()

    def _follow_up(self) -> None:
        action, self._next = self._next, None
        if isinstance(action, Steer):
            self._answer["steer"], self._retry = action.message, action
        elif isinstance(action, Compact):
            self._answer["compact"] = True

    def _show(self, event: SupervisorEvent) -> None:
        advice = ". Send a new instruction to go on." if isinstance(event.action, GiveUp) else ""
        self._notify(event.message + advice, _LEVELS.get(event.name, "info"))

    def _notify(self, text: str, level: str) -> None:
        self._answer.setdefault("notices", []).append([text, level])
