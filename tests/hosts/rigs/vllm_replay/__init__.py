"""vLLM's real server and scheduler without a GPU: a platform plugin whose "model" replays a script.

A request's `vllm_xargs` give a "head", emitted once, and a "loop", emitted without end.
Kernels, preemption and speculative decoding are not exercised.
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
        PYTHONPATH=os.pathsep.join(paths),
        DO_NOT_TRACK="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        VLLM_NO_USAGE_STATS="1",
        VLLM_HOST_IP="127.0.0.1",
        VLLM_ENABLE_V1_MULTIPROCESSING="0",  # Keeps an offline engine's scheduler in this process.
    )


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
