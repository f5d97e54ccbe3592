"""Token budgets on MaskBench: uniform sampling must end in a valid document, and a far budget cost little.

python -m benchmarks.budget MASKBENCH [--sample N] [--only validity|overhead]
"""

import argparse
import json
import random
import sys
import time
import warnings
from collections import Counter

import numpy as np
from tqdm import tqdm

import maskwright as mw
from benchmarks import llama
from benchmarks.cases import maskbench_files, read_maskbench
from benchmarks.report import print_table
from tests.frontends.json_schema.support import oracle


def fewest_tokens(grammar, vocab):
    try:
        mw.Matcher(grammar, vocab, max_tokens=0)
    except mw.BudgetError as error:
        return error.needed
    raise AssertionError("an output fitted in no tokens")


def sample_uniformly(matcher, bitmask, rng, budget):
    """The tokens before the end token, or None if the budget did not hold."""
    tokens = []
    while len(tokens) < budget:
        matcher.fill_bitmask(bitmask, 0)
        allowed = np.flatnonzero(np.unpackbits(bitmask.view(np.uint8), bitorder="little").view(bool))
        token = int(rng.choice(allowed)) if len(allowed) else -1
        if not matcher.accept(token):
            return None
        if matcher.is_finished:
            return tokens
        tokens.append(token)
    return None


def judge(schema, text):
    try:
        return "valid" if oracle(schema)(text) else "INVALID"
    except Exception:  # jsonschema cannot read every schema, such as one whose pattern `re` refuses.
        return "not judged: jsonschema fails on the schema"


def validity(paths, vocab):
    bitmask, rng, counts = mw.allocate_bitmask(1, vocab.size), random.Random(0), Counter()
    for path in tqdm(paths, unit="schema", disable=None):
        schema = json.loads(path.read_bytes())["schema"]
        try:
            grammar = mw.Grammar.from_json_schema(schema)
        except mw.GrammarError:
            continue
        budget = fewest_tokens(grammar, vocab) + rng.choice([0, 4, 16, 48])
        try:
            tokens = sample_uniformly(mw.Matcher(grammar, vocab, max_tokens=budget), bitmask, rng, budget)
        except mw.LimitError as error:
            print(f"{path.stem}: {error}")
            tokens = None
        text = None if tokens is None else vocab.decode(tokens).decode()
        verdict = "CUT OFF" if text is None else judge(schema, text)
        counts[verdict] += 1
        if verdict.isupper():
            print(f"{path.stem}: {verdict} with {budget} tokens: {text!r:.300}", flush=True)
    print_table("Uniform sampling under a budget", ["", "schemas"], sorted(counts.items()))
    return not any(verdict.isupper() for verdict in counts)


def time_tokens(case, vocab, bitmask, max_tokens):
    mw.configure_cache(memory_bytes=0)  # Each run starts with a new automaton, but keeps the shared masks.
    grammar, total = mw.Grammar.from_json_schema(case.source), 0
    for tokens in case.valid:
        matcher = mw.Matcher(grammar, vocab, max_tokens=max_tokens)
        start = time.perf_counter_ns()
        for token in tokens:
            matcher.fill_bitmask(bitmask, 0)
            if not matcher.accept(token):
                break
        total += time.perf_counter_ns() - start
    return total


def overhead(paths):
    """Each budget has its own vocabulary and compiles its own grammar, so neither warms the other."""
    vocabs = {budget: llama.load_vocabulary() for budget in (None, 32_768, 4_096)}
    bitmask, totals, count = mw.allocate_bitmask(1, llama.SIZE), Counter(), 0
    for turn, path in enumerate(tqdm(paths, unit="schema", disable=None)):
        case = read_maskbench(path)
        if not case.valid or max(map(len, case.valid)) > 2_048:
            continue
        budgets = list(vocabs)
        budgets = budgets[turn % 3 :] + budgets[: turn % 3]
        try:
            totals.update({budget: time_tokens(case, vocabs[budget], bitmask, budget) for budget in budgets})
        except mw.GrammarError:
            continue
        count += sum(map(len, case.valid))
    rows = [[str(b), totals[b] / count / 1000, totals[b] / totals[None]] for b in vocabs]
    print_table("A budget that is far off", ["max_tokens", "per token (µs)", "÷ no budget"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("maskbench")
    parser.add_argument("--sample", type=int)
    parser.add_argument("--only", choices=["validity", "overhead"])
    args = parser.parse_args()
    warnings.simplefilter("ignore", mw.GrammarWarning)
    paths = maskbench_files(args.maskbench, args.sample)
    if args.only != "validity":
        overhead(paths)
    if args.only != "overhead" and not validity(paths, llama.load_vocabulary()):
        sys.exit(1)


if __name__ == "__main__":
    main()
