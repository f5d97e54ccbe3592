"""What each engine adds to step time and to time to first token, in a simulated server.

    python -m benchmarks.serving_loop MASKBENCH_FOLDER

Every request brings a new schema, and its "model" writes a valid instance. A step admits the requests that
have arrived, sleeps for the forward pass as a CPU does beside a GPU, fills the batch's masks in one call, and
accepts a token for each row. Compiling and filling are on the loop's thread, so they count in full; a server
that does them during the forward pass hides some of this for any engine. Maskwright runs twice, with and
without a call of `prefetch()` before the forward pass.
"""

import argparse
import os
import time
from collections import deque

import numpy as np
from tqdm import tqdm

from benchmarks import report, worker
from benchmarks.cases import maskbench_files, read_maskbench
from benchmarks.engines import WORDS


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--requests", type=int, default=256)
    parser.add_argument("--arrivals", type=int, default=4, help="new requests at each step")
    parser.add_argument("--forward-ms", type=float, default=20)
    parser.add_argument("--max-tokens", type=int, default=256, help="longer instances are cut off")
    worker.add_engines_argument(parser, "maskwright,llguidance,xgrammar-dynamic")
    args = parser.parse_args()

    cases = worker.passed_by_all(
        map(read_maskbench, maskbench_files(args.folder)), args.engines, args.requests
    )
    requests = [(case.source, case.valid[0][: args.max_tokens]) for case in cases]
    variants = {engine: (engine, False) for engine in args.engines}
    if "maskwright" in variants:
        variants = {"maskwright, prefetch": ("maskwright", True), **variants}

    rows = {}
    for name, (engine, prefetch) in tqdm(variants.items(), unit="engine"):
        with worker.Worker(engine, os.sched_getaffinity(0)) as each:
            steps, waits = each.call(serve, requests, args.arrivals, args.forward_ms / 1e3, prefetch)
        figures = {
            "Added to a step, mean (ms)": np.mean(steps) * 1e3,
            "Added to a step, median (ms)": np.median(steps) * 1e3,
            "Added to a step, p99 (ms)": np.percentile(steps, 99) * 1e3,
            "Added to time to first token, median (ms)": np.median(waits) * 1e3,
            "Added to time to first token, p99 (ms)": np.percentile(waits, 99) * 1e3,
        }
        for label, value in figures.items():
            rows.setdefault(label, {})[name] = value
    report.print_setting(args.engines)
    title = f"{len(requests)} requests, {args.arrivals} arriving at each step of {args.forward_ms:g} ms"
    report.print_comparison(title, list(variants), rows)


def serve(engine, requests, arrivals, forward_seconds, prefetch):
    """The seconds beyond the forward pass, for each step and for each request's first token."""
    threads = len(os.sched_getaffinity(0))
    bitmask = np.ones((len(requests), WORDS), np.int32)
    waiting, running = deque(requests), []
    steps, waits = [], []
    while waiting or running:
        start = time.perf_counter()
        admitted = min(arrivals, len(waiting))
        for _ in range(admitted):
            source, tokens = waiting.popleft()
            running.append((engine.start(engine.compile("json_schema", source)), deque(tokens)))
        matchers = [run.matcher for run, _ in running]
        if prefetch:
            for matcher in matchers:
                matcher.prefetch()

        asleep = time.perf_counter()
        time.sleep(forward_seconds)
        asleep = time.perf_counter() - asleep

        engine.batch_fill(matchers, bitmask[: len(matchers)], threads)()
        waits += [time.perf_counter() - start - asleep] * admitted
        for run, tokens in running:
            run.accept(tokens[0])
        steps.append(time.perf_counter() - start - asleep)

        for row, (_, tokens) in enumerate(running):
            token = tokens.popleft()
            if not bitmask[row, token // 32] >> (token % 32) & 1:
                raise RuntimeError("a mask of the batch refuses a valid token")
        running = [request for request in running if request[1]]
    return steps, waits


if __name__ == "__main__":
    main()
