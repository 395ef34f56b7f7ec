"""Throughput of vLLM's engine with and without the guard: 1,000 concurrent requests, half of them looping.

Run it with the Python that .ci/hosts/vllm.sh sets up. The model is a replay that costs next to nothing, so the guard's
share is far larger than on a GPU. Both engines emit the same tokens, and take their steps in turn, so that they meet
the same noise. An argument gives another even number of requests.
"""

import gc
import os
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import thread_time

sys.path.append(str(Path(__file__).parents[1] / "tests/hosts/rigs"))
import vllm_replay

REQUESTS = int(sys.argv[1]) if sys.argv[1:] else 1000
HEALTHY_TOKENS, ROUNDS = 800, 3


def run(engines, requests):
    """Return the CPU seconds and the outputs of each engine. `requests` has a list for each."""
    from vllm.sampling_params import RequestOutputKind, SamplingParams

    for index, versions in enumerate(zip(*requests, strict=True)):  # In turn, so that none gets the tidier heap.
        for engine, (script, max_tokens) in zip(engines, versions, strict=True):
            params = SamplingParams(max_tokens=max_tokens, extra_args=script, output_kind=RequestOutputKind.FINAL_ONLY)
            engine.add_request(str(index), "Go.", params)
    seconds, outputs = [0.0] * len(engines), [{} for _ in engines]
    order = list(enumerate(engines))
    while any(engine.has_unfinished_requests() for engine in engines):
        order.reverse()
        for index, engine in order:
            began = thread_time()
            finished = engine.step() if engine.has_unfinished_requests() else []
            seconds[index] += thread_time() - began
            outputs[index].update((int(output.request_id), output.outputs[0]) for output in finished)
    return seconds, [[output for _, output in sorted(done.items())] for done in outputs]


def main():
    from vllm import LLM

    guarded, plain = (
        LLM(vllm_replay.MODEL, scheduler_cls=scheduler, async_scheduling=True, **vllm_replay.ENGINE).llm_engine
        for scheduler in (vllm_replay.SCHEDULER, None)
    )
    crowd = vllm_replay.crowd(REQUESTS, HEALTHY_TOKENS)
    _, (outputs,) = run([guarded], [crowd])
    assert [output.stop_reason for output in outputs] == [None, "repetition_detected"] * (REQUESTS // 2)
    lengths = [len(output.token_ids) for output in outputs]
    same_tokens = [(script, length) for (script, _), length in zip(crowd, lengths, strict=True)]
    run([plain], [[(script, 10) for script, _ in crowd]])  # To warm it up too.

    gc.freeze()  # As vLLM's server does once it has started.

    ratios = []
    for _ in range(ROUNDS):
        (on, off), _ = run([guarded, plain], [crowd, same_tokens])
        ratios.append(off / on)
        print(f"tokens per CPU-second: {sum(lengths) / on:,.0f} guarded, {sum(lengths) / off:,.0f} not: {off / on:.1%}")
    print(f"median: {median(ratios):.1%} of the throughput with no guard, on {sum(lengths):,} tokens a round")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        vllm_replay.activate(folder)
        os.environ["VLLM_LOGGING_LEVEL"] = "WARNING"
        main()
