"""Loading the vocabulary, filling batches of warm and cold rows, and applying masks, beside other engines.

    python -m benchmarks.batch MASKBENCH_FOLDER

A row is one schema's matcher, at a random place in a valid instance. It is cold when its mask has never been
asked for, and warm when it just has. Each engine has its own process, on one core and then on two.
"""

import argparse
import os
import random
import time
import timeit
from functools import partial

import numpy as np
from tqdm import tqdm

from benchmarks import llama, report, worker
from benchmarks.cases import maskbench_files, read_maskbench
from benchmarks.engines import WORDS

WARM_SCHEMAS = 64


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--rows", type=int, default=1024, help="in the warm batch")
    parser.add_argument("--cold-rows", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=3, help="each in fresh processes; figures are medians")
    worker.add_engines_argument(parser, "maskwright,llguidance,xgrammar-dynamic")
    args = parser.parse_args()

    cases = worker.passed_by_all(
        map(read_maskbench, maskbench_files(args.folder)), args.engines, args.cold_rows
    )
    cores = sorted(os.sched_getaffinity(0))
    samples = {}
    turns = [(engine, count) for engine in args.engines for count in range(1, min(2, len(cores)) + 1)]
    for engine, count in tqdm(turns * args.rounds, unit="process"):
        on = "one core" if count == 1 else "two cores"
        with worker.Worker(engine, set(cores[-count:])) as each:
            cold = each.call(time_cold_rows, cases, count)
            warm, copy = each.call(time_warm_rows, cases[:WARM_SCHEMAS], args.rows, count)
        figures = {
            f"{len(cases):,} cold rows, {on} (ms)": cold * 1e3,
            f"{args.rows:,} warm rows, {on} (ms)": warm * 1e3,
            f"{args.rows:,} warm rows, {on} ÷ a plain copy": warm / copy,
        }
        if count == 1:
            on_one_core = cold
            figures |= {"Vocabulary (ms)": each.load_seconds * 1e3, "Vocabulary (MB)": each.load_bytes / 1e6}
        else:
            figures["Cold rows, speed-up on two cores"] = on_one_core / cold
        for label, value in figures.items():
            samples.setdefault(label, {}).setdefault(engine, []).append(value)

    report.print_setting(args.engines)
    rows = {label: {name: np.median(row[name]) for name in row} for label, row in sorted(samples.items())}
    report.print_comparison("Batches", args.engines, rows)
    report.print_comparison("Applying masks to CPU tensors (µs)", ["maskwright", "xgrammar"], time_apply())


def place_matchers(engine, cases, rows):
    """The same places for every engine."""
    rng = random.Random(0)
    compiled = [engine.compile(case.kind, case.source) for case in cases]
    matchers = []
    for row in range(rows):
        run = engine.start(compiled[row % len(cases)])
        tokens = cases[row % len(cases)].valid[0]
        for token in tokens[: rng.randrange(len(tokens))]:
            run.accept(token)
        matchers.append(run.matcher)
    return matchers


def time_cold_rows(engine, cases, threads):
    bitmask = np.ones((len(cases), WORDS), np.int32)
    # A first batch starts the threads, which a server does only once.
    spare = [engine.start(engine.compile("regex", f"[a-z]+{n}")).matcher for n in range(8)]
    engine.batch_fill(spare, np.ones((len(spare), WORDS), np.int32), threads)()
    fill = engine.batch_fill(place_matchers(engine, cases, len(cases)), bitmask, threads)
    start = time.perf_counter()
    fill()
    return time.perf_counter() - start


def time_warm_rows(engine, cases, rows, threads):
    """The batch call's time, and that of copying a bitmask of its size."""
    bitmask, other = np.ones((2, rows, WORDS), np.int32)
    fill = engine.batch_fill(place_matchers(engine, cases, rows), bitmask, threads)
    return median_time(fill), median_time(partial(np.copyto, bitmask, other))


def median_time(call, repeat=15):
    call()
    return np.median(timeit.repeat(call, number=1, repeat=repeat))


def time_apply():
    import torch
    import xgrammar

    import maskwright as mw

    torch.set_num_threads(1)
    vocab = llama.load_vocabulary()
    grammar = mw.Grammar.from_json_schema({"type": "array"})
    table = {}
    for place, text in (("in a string", b'["a'), ("between values", b"[1, ")):
        matcher = mw.Matcher(grammar, vocab)
        matcher.accept_bytes(text)
        mask = mw.allocate_bitmask(1, vocab.size)
        matcher.fill_bitmask(mask)
        for rows in (1, 64):
            bitmask = torch.from_numpy(mask.repeat(rows, axis=0))
            for dtype in ("float32", "float16", "bfloat16"):
                logits = torch.randn(rows, vocab.size).to(getattr(torch, dtype))
                calls = {"maskwright": mw.apply_bitmask, "xgrammar": xgrammar.apply_token_bitmask_inplace}
                table[f"{rows} × {dtype}, {place}"] = {
                    engine: median_time(partial(call, logits, bitmask), 31) * 1e6
                    for engine, call in calls.items()
                }
    return table


if __name__ == "__main__":
    main()
