"""LoopCriteria on speech and images: whisper-tiny and SmolVLM. The speech is espeak-ng's."""

import io
import subprocess

import numpy as np
import pytest
import soundfile
import torch
import transformers
from PIL import Image, ImageDraw, ImageFont

from spinguard import Config, StreamGuard
from spinguard.integrations.transformers import WHISPER_MAX_SPAN, LoopCriteria
from support.docs import examples

RATE = 16000
TALK = (
    "The ferry leaves the harbour at noon, and tickets are sold on board. In winter the crossing takes a little longer."
    " Passengers with bicycles should wait by the second gate. Coffee and sandwiches are served on the upper deck."
    " On a clear day you can see the lighthouse from the window. Children must stay with their parents at all times."
    " When we arrive, please let the cars leave first. The last boat returns at seven in the evening."
    " We hope that you enjoy your visit to the island."
)
FALLBACK = {"temperature": (0.0, 0.2), "compression_ratio_threshold": 1.35}


def speech(text, words_a_minute=140):
    wave = subprocess.run(["espeak-ng", "--stdout", "-s", str(words_a_minute), text], capture_output=True, check=True)
    samples, rate = soundfile.read(io.BytesIO(wave.stdout))
    return np.interp(np.arange(0, len(samples), rate / RATE), np.arange(len(samples)), samples)


def run_example(name):
    (example,) = [each for each in examples("docs/transformers.md") if name in each.code]
    namespace = {}
    exec(example.code, namespace)
    return namespace


@pytest.fixture(scope="module")
def processor():
    return transformers.AutoProcessor.from_pretrained("openai/whisper-tiny")


@pytest.fixture(scope="module")
def whisper():
    return transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")


@pytest.fixture
def transcribe(whisper, processor):
    def transcribe(audios, criteria, language="en", **options):
        padding = "longest" if max(map(len, audios)) > 30 * RATE else "max_length"
        inputs = processor(
            audios,
            sampling_rate=RATE,
            truncation=False,
            padding=padding,
            return_attention_mask=True,
            return_tensors="pt",
        )
        torch.manual_seed(0)
        return whisper.generate(
            **inputs, language=language, stopping_criteria=[criteria] if criteria else None, **options
        )

    return transcribe


class Loops(transformers.LogitsProcessor):
    """Makes one row of some of Whisper's passes say "Thank you." without end, in timed segments."""

    def __init__(self, tokenizer, row_of_pass):
        self.unit = tokenizer.encode(" Thank you.", add_special_tokens=False)
        self.first_timestamp = tokenizer.convert_tokens_to_ids("<|0.00|>")
        self.row_of_pass, self.steps, self.width = row_of_pass, [], None

    def __call__(self, input_ids, scores):
        if input_ids.shape[1] - 1 != self.width:
            self.steps.append(0)
        self.width, row = input_ids.shape[1], self.row_of_pass.get(len(self.steps) - 1)
        if row is not None:
            segment, place = divmod(self.steps[-1], len(self.unit) + 2)
            times = [self.first_timestamp + 10 * each for each in (segment, segment + 1)]
            scores[row] = -1e4
            scores[row, [times[0], *self.unit, times[1]][place]] = 1e4
        self.steps[-1] += 1
        return scores


def test_the_docs_example_transcribes_long_audio(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("talk.wav", speech(TALK), RATE)
    example = run_example("whisper")
    assert len(example["audio"]) > 30 * RATE
    assert all(word in example["text"] for word in ("winter", "island"))
    assert (example["criteria"].detections, example["criteria"].faults) == ({}, 0)


@pytest.mark.parametrize("condition", [False, True])
def test_healthy_audios_of_different_lengths_are_unchanged(transcribe, processor, condition):
    audios, criteria = [speech("Good morning. " * 8), speech(TALK)], LoopCriteria(processor)
    options = {"return_timestamps": True, "condition_on_prev_tokens": condition, **FALLBACK}
    assert torch.equal(transcribe(audios, criteria, **options), transcribe(audios, None, **options))
    assert (criteria.detections, criteria.faults) == ({}, 0)


def test_a_loop_of_whispers_own_is_stopped(transcribe, processor):
    audio, criteria = (
        speech("The quick brown fox jumps over the lazy dog, and runs home.", 300),
        LoopCriteria(processor),
    )
    (guarded,), (unguarded,) = (transcribe([audio], each, language="zh") for each in (criteria, None))
    assert len(guarded) < WHISPER_MAX_SPAN + 64 < 400 < len(unguarded)
    hit, text = criteria.detections[0], processor.decode(guarded)
    assert text[hit.start :].startswith(hit.unit * (hit.repeats - 1))
    assert len(hit.unit) == hit.period


def test_a_stopped_window_falls_back_and_is_not_reported(transcribe, processor):
    criteria, loops = LoopCriteria(processor), Loops(processor.tokenizer, {0: 0})
    (output,) = transcribe([speech(TALK)], criteria, return_timestamps=True, logits_processor=[loops], **FALLBACK)
    text = processor.decode(output, skip_special_tokens=True)
    assert loops.steps[0] < 400
    assert ("winter" in text, "island" in text, "Thank you." in text, criteria.detections) == (True, True, False, {})


def test_a_loop_is_reported_for_its_audio_after_the_batch_has_shrunk(transcribe, processor):
    criteria, loops = LoopCriteria(processor), Loops(processor.tokenizer, {1: 0})
    transcribe([speech("Good morning."), speech(TALK)], criteria, return_timestamps=True, logits_processor=[loops])
    assert {audio: hit.unit for audio, hit in criteria.detections.items()} == {1: " Thank you."}


def test_the_speech_after_a_stopped_window_is_kept(transcribe, processor):
    criteria, loops = LoopCriteria(processor), Loops(processor.tokenizer, {0: 0})
    (output,) = transcribe([speech(TALK)], criteria, return_timestamps=True, logits_processor=[loops])
    assert all(word in processor.decode(output) for word in ("lighthouse", "island"))
    assert list(criteria.detections) == [0]


def test_the_speech_pipeline(whisper, processor):
    parts = {"tokenizer": processor.tokenizer, "feature_extractor": processor.feature_extractor}
    pipeline = transformers.pipeline("automatic-speech-recognition", whisper, **parts)
    options = {"stopping_criteria": [LoopCriteria(processor, 4)], "language": "en"}
    audio = speech("Good morning.")
    assert "morning" in pipeline(audio, generate_kwargs={**options, "num_beams": 1})["text"]
    with pytest.raises(ValueError, match="num_beams=1"):
        pipeline(audio, generate_kwargs=options)


def test_smolvlm_reads_a_page_and_is_stopped_in_a_loop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = Image.new("RGB", (512, 512), "white")
    ImageDraw.Draw(page).text((20, 20), "The ferry leaves at noon.", "black", ImageFont.load_default(32))
    page.save("page.png")
    example = run_example("SmolVLM")
    assert (example["text"].strip(), example["criteria"].detections) == ("The ferry leaves at noon.", {})

    processor, config = example["processor"], Config(min_span=100)
    criteria, (token,) = LoopCriteria(processor, config=config), processor.tokenizer.encode(" noon")
    options = {"sequence_bias": [[[token], 99.0]], "max_new_tokens": 200, "stopping_criteria": [criteria]}
    output = example["model"].generate(**example["inputs"], **options)
    assert criteria.detections == {0: StreamGuard(config).feed(" noon" * 200)}
    assert output.shape[1] - example["inputs"].input_ids.shape[1] < 100
