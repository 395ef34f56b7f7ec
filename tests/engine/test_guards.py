import json
from collections import deque

import pytest

from spinguard import Config, StreamGuard, faults
from spinguard.engine import ChatFormat, Guards, Job
from spinguard.engine.guards import MAX_TOKENS_IN_FLIGHT
from spinguard.settings import Settings
from support.tokens import Tokenizer

TOKENIZER = Tokenizer(["<think>", "<tool_call>"])  # "</think>" is eight tokens.
UNIT = "Something is missing, so I check it again. "
LOOP = UNIT * 300
COPIES = StreamGuard().feed(LOOP).end // len(UNIT)
"""How many copies pass: one more is a loop."""
END = TOKENIZER.encode("\nEnough.</think>")


class Engine:
    """Writes texts a few tokens a step, and obeys the guards."""

    def __init__(self, settings=None, width=1, **format_options):
        self.jobs, self.width = {}, width
        self.guards = Guards(settings or Settings(), ChatFormat(TOKENIZER, **format_options), self.jobs.get)

    def add(self, key="a", prompt=(), **fields):
        self.jobs[key] = Job(key, prompt, [], **fields)

    def step(self, **tokens):
        for key, ids in tokens.items():
            self.jobs[key].output.extend(ids)
        return self.guards.feed(tokens)

    def run(self, text, answer="", obeys=True, **job):
        """Returns the text written, and the outcome."""
        self.add(**job)
        script, ending = deque(TOKENIZER.encode(text)), "finished"
        while script and ending == "finished":
            if obeys and "a" in self.guards.ending_thoughts:
                script = deque([*self.guards.forced("a"), *TOKENIZER.encode(answer)])
            if self.step(a=[script.popleft() for _ in range(min(self.width, len(script)))]):
                ending = "stopped"
        text = b"".join(TOKENIZER.pieces[token] for token in self.jobs["a"].output).decode(errors="replace")
        outcome = self.guards.close("a", ending)
        assert (len(self.guards), self.guards.ending_thoughts) == (0, set())
        return text, outcome


def found(outcome):
    return [(finding.channel, finding.action) for finding in outcome.findings]


def test_a_loop_is_stopped_with_the_verdict_that_its_text_gets():
    text, outcome = Engine().run(LOOP)
    assert (found(outcome), outcome.ending, outcome.length) == ([("answer", "stopped")], "stopped", len(text))
    assert outcome.findings[0].detection == StreamGuard().feed(LOOP)


def test_a_detection_counts_from_the_start_of_its_section():
    engine, thought = Engine(), TOKENIZER.encode("<think>Hm.</think>")
    engine.add()
    assert engine.step(a=thought + TOKENIZER.encode(LOOP)) == ["a"]
    assert engine.guards.loop("a").detection == StreamGuard().feed(LOOP)


@pytest.mark.parametrize(
    ("opening", "streamed", "stop_as"),
    [("", True, "repetition"), ("<tool_call>", True, "error"), ("<tool_call>", False, "repetition")],
)
def test_a_stop_reads_as_the_settings_say_unless_it_cuts_a_streamed_call(opening, streamed, stop_as):
    engine = Engine(Settings(stop_as="repetition"))
    engine.add(streamed=streamed)
    assert engine.step(a=TOKENIZER.encode(opening + LOOP)) == ["a"]
    assert engine.guards.stop_as("a") == stop_as


def test_a_request_that_is_fed_only_now_and_then_gets_the_same_verdict():
    engine, tokens = Engine(), TOKENIZER.encode("<think>Hm.</think>" + LOOP)
    engine.add()
    engine.step(a=tokens[:3])
    engine.jobs["a"].output.extend(tokens[3:])
    assert engine.guards.feed(["a"]) == ["a"]
    assert engine.guards.loop("a").detection == StreamGuard().feed(LOOP)


def test_only_the_looping_request_is_stopped_and_only_once():
    engine = Engine()
    engine.add("looping")
    engine.add("quiet")
    stops = [engine.step(looping=TOKENIZER.encode(UNIT), quiet=[]) for _ in range(300)]
    assert [keys for keys in stops if keys] == [["looping"]]


@pytest.mark.parametrize("width", [1, 5, 64])
@pytest.mark.parametrize(("prefill", "opening"), [("", "<think>"), ("<think>", ""), ("", "")])
def test_thought_answer_and_call_get_a_guard_each(prefill, opening, width):
    draft = UNIT * (COPIES - 2)
    text = f"{opening}{draft}</think>{draft}<tool_call>{draft}"
    assert StreamGuard().feed(draft * 2) is not None
    _, outcome = Engine(width=width).run(text, prompt=TOKENIZER.chat(("user", "Go."), prefill=prefill))
    assert found(outcome) == []


@pytest.mark.parametrize(
    ("unit", "channel"),
    [("</think>", "answer"), ("<think>Hm, no.</think>Yes. ", "answer"), ('<tool_call>{"name": "ls"}\n', "tool")],
)
def test_a_loop_of_marks_is_no_way_round_the_guard(unit, channel):
    assert found(Engine().run(unit * 1000)[1]) == [(channel, "stopped")]


def call(**arguments):
    return f"<tool_call>\n{json.dumps({'name': 'write', 'arguments': arguments})}\n</tool_call>\n"


@pytest.mark.parametrize("width", [1, 7])
def test_a_batch_of_calls_that_differ_passes_whatever_its_size(width):
    batch = "".join(call(path=f"locale/{number}.txt", text=UNIT * 4) for number in range(200))
    assert found(Engine(width=width).run(batch)[1]) == []


def test_a_call_is_judged_as_the_text_that_its_escapes_stand_for():
    rule = call(text="Results\n" + "\u2500" * 400 + "\nAll passed.")
    assert StreamGuard().feed(rule) is not None
    assert found(Engine().run(rule)[1]) == []
    _, outcome = Engine().run(call(text="让我再检查一遍。" * 500))
    assert "检查" in outcome.findings[0].detection.unit


def test_an_id_that_counts_up_does_not_hide_a_repeated_call():
    calls = "".join(f'<tool_call>functions.ls:{number}{{"path": "."}}' for number in range(500))
    assert [finding.detection.kind for finding in Engine().run(calls)[1].findings] == ["tool"]


def test_shadow_mode_reports_looping_calls_once():
    text, outcome = Engine(Settings(shadow=True)).run(call(text=LOOP) * 2)
    assert (text, found(outcome)) == (call(text=LOOP) * 2, [("tool", "shadowed")])


@pytest.mark.parametrize(("calls_end_thoughts", "channel"), [(True, "tool"), (False, "reasoning")])
def test_a_call_inside_a_thought_is_a_draft_unless_the_format_says_otherwise(calls_end_thoughts, channel):
    _, outcome = Engine(calls_end_thoughts=calls_end_thoughts).run(f"<think>So: <tool_call>{LOOP}")
    assert found(outcome) == [(channel, "stopped")]


@pytest.mark.parametrize(("role", "findings"), [("user", 0), ("tool", 0), ("assistant", 1)])
def test_repeats_that_the_request_shows_pass_unless_the_model_wrote_them(role, findings):
    shown = UNIT * (3 * COPIES)
    prompt = TOKENIZER.chat(("user", "Hello."), (role, shown), ("user", "Copy that text."))
    assert len(Engine().run(shown, prompt=prompt)[1].findings) == findings


def test_repeats_that_a_schema_demands_pass():
    text, schema = json.dumps(["not applicable"] * 600), {"type": "array", "minItems": 600, "maxItems": 600}
    assert found(Engine().run(text)[1]) == [("answer", "stopped")]
    assert found(Engine().run(text, constraints=[schema])[1]) == []


def test_a_healthy_reply_never_reads_its_prompt():
    before = faults.count()
    assert found(Engine().run("<think>Hm.</think>Fine.", prompt=None)[1]) == []
    assert faults.count() == before


@pytest.mark.parametrize("width", [1, 3, 40])
def test_a_looping_thought_is_ended_and_the_answer_follows(width):
    text, outcome = Engine(width=width).run("<think>" + LOOP, answer="It is 42.", thought_end=lambda: END)
    assert text.endswith("\nEnough.</think>It is 42.")
    assert text.count("Enough") == 1
    assert (found(outcome), outcome.ending) == ([("reasoning", "ended_thought")], "finished")


def test_a_loop_in_the_forced_answer_is_stopped():
    _, outcome = Engine().run("<think>" + LOOP, answer=LOOP, thought_end=lambda: END)
    assert found(outcome) == [("reasoning", "ended_thought"), ("answer", "stopped")]


def test_a_thought_that_the_engine_fails_to_end_is_stopped():
    _, outcome = Engine().run("<think>" + LOOP, obeys=False, thought_end=lambda: END)
    assert found(outcome) == [("reasoning", "stopped")]
    assert outcome.length == outcome.findings[0].at + len(END) + MAX_TOKENS_IN_FLIGHT + 1


def test_ending_thoughts_can_be_switched_off():
    _, outcome = Engine(Settings(end_thought=False)).run("<think>" + LOOP, thought_end=lambda: END)
    assert found(outcome) == [("reasoning", "stopped")]


def test_shadow_mode_changes_nothing_and_records_each_loop_once_the_reply_is_over(tmp_path):
    engine, whole = Engine(Settings(shadow=True, records=tmp_path / "records")), f"<think>{LOOP}</think>{LOOP}"
    text, outcome = engine.run(whole, model="small", choice=2, thought_end=lambda: END)
    assert text == whole
    records = [json.loads(line) for line in (tmp_path / "records").read_text().splitlines()]
    assert [[r[key] for key in ("channel", "action", "ending", "model", "choice", "length")] for r in records] == [
        [channel, "shadowed", "finished", "small", 2, outcome.length] for channel in ("reasoning", "answer")
    ]


def test_a_reply_that_ends_before_the_stop_comes_is_not_recorded_as_stopped():
    engine = Engine()
    engine.add()
    assert engine.step(a=TOKENIZER.encode(LOOP)) == ["a"]
    assert found(engine.guards.close("a", "finished")) == [("answer", "passed")]


def test_a_model_and_a_request_can_have_settings_of_their_own():
    engine = Engine(Settings(models={"ocr-*": {"enabled": False}}))
    assert engine.run(LOOP, model="ocr-2") == (LOOP, None)
    _, outcome = engine.run(LOOP, model="ocr-2", options={"spinguard": "on", "spinguard_preset": "pi-no-spin"})
    assert outcome.findings[0].detection == StreamGuard(Config.preset("pi-no-spin")).feed(LOOP)


def test_without_a_format_raw_ids_are_judged():
    job = Job("a", [5], [1, 2, 3] * 2000)
    assert Guards(Settings(), None, lambda key: job).feed(["a"]) == ["a"]


@pytest.mark.parametrize(
    ("job", "tokens"), [({"thought_end": lambda: 1 / 0}, []), ({"options": 7}, []), ({}, ["no id"])], ids=str
)
def test_a_fault_costs_only_its_own_request_the_guard(job, tokens):
    engine, before, thought = Engine(), faults.count(), TOKENIZER.encode("<think>" + LOOP)
    engine.add("bad", **job)
    engine.add("good")
    assert engine.step(bad=tokens + thought, good=thought) == ["good"]
    assert engine.step(bad=thought) == []
    assert faults.count() == before + 1
