import pytest

from spinguard.engine import ChatFormat
from support.tokens import CHATML, Tokenizer

TEMPLATES = {
    "ChatML": CHATML,
    "a thought before new answers only": CHATML | {"prompt": "<|im_start|>assistant\n<think>\n"},
    "no mark after a user's turn": {
        "user": "<｜User｜>{}",
        "assistant": "<｜Assistant｜></think>{}<｜end｜>",
        "tool": "<｜tool｜>{}<｜tool end｜>",
        "prompt": "<｜Assistant｜><think>",
    },
    "no mark after an answer": {
        "user": "<|user|>\n{}",
        "assistant": "<|assistant|>\n{}",
        "tool": "<|observation|>\n{}",
        "prompt": "<|assistant|>",
    },
    "no mark before an answer": {
        "user": "[INST]{}[/INST]",
        "assistant": "{}</s>",
        "tool": "[R]{}[/INST]",
        "prompt": "",
    },
    "plain words": {"user": "Human: {}\n", "assistant": "Bot: {}\n", "tool": "Result: {}\n", "prompt": "Bot:"},
}


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
def test_the_models_own_turns_are_left_out_of_what_was_said(template):
    tokenizer = Tokenizer(template=template)
    turns = [("user", "one"), ("assistant", "MINE"), ("tool", "two"), ("assistant", "MINE"), ("user", "three")]
    said = " ".join(ChatFormat(tokenizer).said(tokenizer.chat(*turns, prefill="MINE")))
    assert [word in said for word in ("one", "two", "three", "MINE")] == [True, True, True, False]


def test_without_a_template_the_whole_prompt_was_said_and_unknown_ids_add_nothing():
    tokenizer = Tokenizer(template={})
    assert ChatFormat(tokenizer).said([*tokenizer.encode("Once upon"), -200, 10**6]) == ["Once upon"]


def marks(tokenizer, ids, **options):
    chat = ChatFormat(tokenizer, **options)
    found = [(index, mark) for index in range(len(ids)) if (mark := chat.mark_at(ids, index))]
    assert all(ids[index] in chat.mark_tokens for index, _ in found)
    return [(chat.text(ids[: index + 1]), mark) for index, mark in found]


@pytest.mark.parametrize("words", [[], ["</think>"], [".</", "think", ">\n"], ["k>"], [".</think>\n"]], ids=str)
def test_a_mark_is_found_once_however_it_is_cut(words):
    tokenizer = Tokenizer(words)
    ((text, mark),) = marks(tokenizer, tokenizer.encode("a > b.</think>\n> think>"))
    assert (text.rstrip(), mark) == ("a > b.</think>", "thought_end")


def test_a_mark_that_has_a_token_of_its_own_is_plain_text_when_spelled():
    assert marks(Tokenizer(["</think>"]), list(b"</think>")) == []


def test_another_models_marks_count_only_where_they_are_tokens():
    text = "[THINK]a[/THINK][TOOL_CALLS]"
    mistral = Tokenizer(["[THINK]", "[/THINK]", "[TOOL_CALLS]"])
    assert [mark for _, mark in marks(mistral, mistral.encode(text))] == ["thought_end", "call_start"]
    assert marks(Tokenizer(), list(text.encode())) == []


def test_the_engines_own_marks_count():
    assert marks(Tokenizer(), list(b"Hm. Answer: 4"), thought=("Hm.", "Answer:")) == [("Hm. Answer:", "thought_end")]


@pytest.mark.parametrize(
    ("asked", "prefill", "output", "always_thinks", "expected"),
    [
        ("Go.", "", "\n<think>So", False, True),
        ("Go.", "<think>\n", "So", False, True),
        ("Go.", "<think>\n" + "A long thought. " * 50, "So", False, True),
        ("Go.", "", "So", True, True),
        ("Go.", "", "So", False, False),
        ("Go.", "", "The tag <think> opens", False, False),
        ("What is <think>", "", "So", False, False),
        ("Go.", "<think>\n\n</think>\n\n", "So", True, False),
        ("Go.", "<think>Hm.</think>" + "A long answer. " * 50, "So", True, False),
    ],
)
def test_a_reply_begins_in_a_thought_that_it_or_its_own_turn_opens(asked, prefill, output, always_thinks, expected):
    tokenizer = Tokenizer()
    prompt = tokenizer.chat(("user", "Hi."), ("assistant", "<think>Hm.</think>Hi."), ("user", asked), prefill=prefill)
    chat = ChatFormat(tokenizer, always_thinks=always_thinks)
    assert chat.begins_in_thought(prompt, tokenizer.encode(output)) is expected


def test_a_plain_completion_is_no_thought_even_for_a_model_that_always_thinks():
    assert not ChatFormat(Tokenizer(), always_thinks=True).begins_in_thought(list(b"Once"), list(b" upon"))
