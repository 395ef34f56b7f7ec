"""vLLM's real server and scheduler without a GPU: a platform plugin whose "model" replays a script.

A request's `vllm_xargs` hold the script: see script.py. Only the kernels are not exercised.
"""

import os
import sys
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEDULER = "spinguard.integrations.vllm.GuardedScheduler"
ENGINE = {"enforce_eager": True, "max_model_len": 8192, "max_num_seqs": 1024, "max_num_batched_tokens": 65536}


def register():
    return "vllm_replay.platform.ReplayPlatform"


def activate(folder):
    """Register the plugin in `folder`, for this process and its children. Call it before importing vllm."""
    metadata = Path(folder, "vllm_replay-0.dist-info")
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: vllm-replay\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[vllm.platform_plugins]\nreplay = vllm_replay:register\n")
    paths = [str(folder), str(Path(__file__).parents[1])]
    sys.path += paths
    os.environ.update(
        PYTHONPATH=os.pathsep.join([*paths, *filter(None, [os.environ.get("PYTHONPATH")])]),
        DO_NOT_TRACK="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        VLLM_NO_USAGE_STATS="1",
        VLLM_HOST_IP="127.0.0.1",
        VLLM_ENABLE_V1_MULTIPROCESSING="0",  # Keeps an offline engine's scheduler in this process.
    )


def thinker(folder, **options):
    """The command that serves the model as "smol", with a long context and parsers for thoughts and tool calls."""
    from transformers import AutoConfig, AutoTokenizer

    activate(folder)
    model = Path(folder, "model")
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    tokenizer.chat_template = (Path(__file__).parents[1] / "think_tools.jinja").read_text()
    tokenizer.save_pretrained(model)
    AutoConfig.from_pretrained(MODEL, vocab_size=len(tokenizer), max_position_embeddings=32768).save_pretrained(model)

    parsers = {"reasoning_parser": "qwen3", "tool_call_parser": "hermes", "enable_auto_tool_choice": True}
    options = (
        ENGINE | parsers | {"served_model_name": "smol", "max_model_len": 32768, "async_scheduling": True} | options
    )
    flags = [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in options.items()]
    return [Path(sys.executable).with_name("vllm"), "serve", model, *flags]


def crowd(count, healthy_tokens):
    """Return the (script, max_tokens) of `count` requests with different texts. Those at odd places loop."""
    from spinguard.cli.bench import workload

    tokens = workload()
    stride = (len(tokens) - 4 * healthy_tokens) // count

    def text(index, start, length):
        return "".join(tokens[index * stride + start :][:length])

    return [
        ({"head": text(i, 0, i % 200), "loop": f"{text(i, 200, 5 + i % 40)} Let me check step {i} again. "}, 8000)
        if i % 2
        else ({"head": text(i, 0, 4 * healthy_tokens)}, healthy_tokens)
        for i in range(count)
    ]
