"""Time per token and first mask on grammars of every kind, beside other engines.

    python -m benchmarks.workloads [CASES.jsonl] --engines maskwright,llguidance

The XML, SQL and CSV grammars of `grammars.py` are always added. Each round starts fresh processes, in which
an engine sees each grammar once; the figures are medians over the rounds.
"""

import argparse
import re
from collections import defaultdict
from contextlib import ExitStack

import numpy as np
from tqdm import tqdm

from benchmarks import grammars, report, worker
from benchmarks.cases import read_cases
from benchmarks.engines import ENGINES


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="?", help="JSON lines with name, kind, constraint, accept and reject")
    parser.add_argument("--only", default="", metavar="REGEX", help="the workloads whose names match")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--isolate", action="store_true", help="a fresh process for every workload")
    parser.add_argument("--long", type=int, default=20_000, metavar="TOKENS", help="0 skips the long outputs")
    worker.add_arguments(parser, "maskwright,llguidance,xgrammar,xgrammar-dynamic,outlines-core", timeout=60)
    args = parser.parse_args()

    cases = [*(read_cases(args.cases) if args.cases else ()), *grammars.hard_grammars()]
    cases = [case for case in cases if re.search(args.only, case.name)]
    outcomes = run(cases, args)

    def table(title, figure):
        rows = {case.name: {} for case in cases}
        for (name, engine), rounds in outcomes.items():
            if all(outcome.passed for outcome in rounds):
                rows[name][engine] = np.median([figure(outcome) for outcome in rounds]) / 1e3
        report.print_comparison(title, args.engines, rows)

    report.print_setting(args.engines)
    table("Per token, mean (µs)", lambda outcome: np.concatenate(outcome.steps).mean())
    table("Per token on a second pass, mean (µs)", lambda outcome: np.concatenate(outcome.warm_steps).mean())
    table("First mask (µs)", lambda outcome: outcome.first_mask)
    print_failures(outcomes)
    if args.long:
        print_growth(args)


def run(cases, args):
    outcomes = defaultdict(list)
    groups = [[case] for case in cases] if args.isolate else [cases]
    with tqdm(total=len(cases) * args.rounds, unit="workload", mininterval=1) as progress:
        for group in groups * args.rounds:
            with ExitStack() as stack:
                workers = [stack.enter_context(worker.Worker(engine)) for engine in args.engines]
                for case in group:
                    for each in workers:
                        if case.kind in ENGINES[each.name].kinds:
                            rounds = outcomes[case.name, each.name]
                            if all(outcome.passed for outcome in rounds):
                                rounds.append(each.measure(case, args.timeout, args.clock))
                    progress.update()
    return outcomes


def print_failures(outcomes):
    failures = {key: rounds[-1] for key, rounds in outcomes.items() if not rounds[-1].passed}
    print(f"\nFailures: {len(failures)}")
    for (name, engine), outcome in failures.items():
        verdict = "LEAK" if outcome.leaked else outcome.error or "a valid text was refused"
        print(f"- {engine} on {name}: {verdict.splitlines()[0]}")


def print_growth(args):
    """Compares the last tenth of a long output with its second tenth; the first is spent warming caches."""
    rows = []
    with worker.Worker(args.engines[0]) as ours:
        for case in grammars.long_outputs(args.long):
            outcome = ours.measure(case, args.timeout, args.clock, warm=False)
            if not outcome.passed:
                rows.append([case.name, len(case.valid[0]), outcome.error or "refused", None, None])
                continue
            tenths = np.array_split(np.array(outcome.steps[0]) / 1e3, 10)
            early, late = tenths[1].mean(), tenths[-1].mean()
            rows.append([case.name, len(case.valid[0]), early, late, late / early])
    header = ["", "tokens", "second tenth (µs)", "last tenth (µs)", "growth"]
    report.print_table(f"Per token over a long output, {args.engines[0]}", header, rows)


if __name__ == "__main__":
    main()
