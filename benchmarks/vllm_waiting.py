"""How long a device waits for vLLM's scheduler when that drafts, and so cannot run a step ahead.

    VLLM_TARGET_DEVICE=cpu python -m benchmarks.vllm_waiting

It runs in the environment of `.ci/vllm`, with that script for a model. The wait is the CPU time from one
step's output to the next step's launch. A real worker then also prepares its inputs, which is not counted.
"""

import json
import os
import statistics
import time

from benchmarks import report
from maskwright.integrations.vllm.drafts import drafting_of
from maskwright.request.drafts import MAX_BATCH, StepCost
from tests.integrations.vllm import scripted

ANSWER = {f"{part}_of_{thing}": "Lund" for part in ("name", "place", "maker") for thing in "abcde"}
SCHEMA = {"type": "object", "properties": {key: {"type": "string"} for key in ANSWER}, "required": [*ANSWER]}
BATCHES = (1, 8, MAX_BATCH)


def waits(speculative_config):
    from vllm import LLM, SamplingParams
    from vllm.sampling_params import StructuredOutputsParams

    llm = LLM(
        scripted.MODEL,
        structured_outputs_config={"backend": "maskwright"},
        speculative_config=speculative_config,
        distributed_executor_backend=scripted.EchoModel,
        async_scheduling=True,
        max_model_len=512,
        max_num_seqs=MAX_BATCH,
        max_num_batched_tokens=16384,
        enforce_eager=True,
    )
    scheduler, seconds = llm.llm_engine.engine_core.engine_core.scheduler, {}
    if speculative_config:
        drafting_of(scheduler).cost = StepCost.on("cuda")

    def timed(function):
        def call(*args):
            size, start = len(scheduler.running), time.process_time()
            result = function(*args)
            seconds.setdefault((function, size), []).append(time.process_time() - start)
            return result

        return call

    parts = scheduler.update_from_output, scheduler.schedule
    scheduler.update_from_output, scheduler.schedule = map(timed, parts)
    params = SamplingParams(structured_outputs=StructuredOutputsParams(json=SCHEMA), max_tokens=300)
    for size in BATCHES:
        seconds.clear()
        llm.generate([json.dumps(ANSWER)] * size, params, use_tqdm=False)
        yield 1e3 * sum(statistics.median(seconds[part, size]) for part in parts)


def main():
    from vllm.plugins import load_general_plugins

    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    load_general_plugins()
    rows = [["With drafts", *waits({"method": "maskwright"})], ["Without", *waits(None)]]
    report.print_table(
        "The scheduler's ms for a step, by requests in the batch", ["", *map(str, BATCHES)], rows
    )


if __name__ == "__main__":
    main()
