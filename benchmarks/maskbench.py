"""Speed, pass rate, leaks and memory on a MaskBench folder, beside other engines.

    python -m benchmarks.maskbench FOLDER --sample 500 --engines maskwright,llguidance

Each engine has its own process on one core, sees each schema once, and takes its turn at every schema. Times
are over the schemas that have a valid instance and that every engine passes.
"""

import argparse
import json
from contextlib import ExitStack

import numpy as np
from tqdm import tqdm

from benchmarks import report, worker
from benchmarks.cases import maskbench_files, read_maskbench

COLD_SCHEMAS = 20


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--sample", type=int, help="this many schemas, chosen at random (default: all)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--spare", type=int, metavar="N", help="a budget N tokens above each instance's length"
    )
    parser.add_argument("--no-warm", action="store_true", help="skip the second pass over the instances")
    parser.add_argument("--worst", type=int, default=0, metavar="N", help="list the first engine's N worst")
    parser.add_argument("--plot", metavar="FILE", help="draw the latency tails (.svg or .png)")
    parser.add_argument("--details", metavar="FILE", help="write a JSON line for each schema and engine")
    worker.add_arguments(parser, "maskwright,llguidance,xgrammar-dynamic,glrmask", timeout=20)
    args = parser.parse_args()

    paths = maskbench_files(args.folder, args.sample, args.seed)
    outcomes = {engine: {} for engine in args.engines}
    judged = []
    with ExitStack() as stack:
        workers = [stack.enter_context(worker.Worker(engine)) for engine in args.engines]
        loads = {each.name: (each.load_seconds, each.load_bytes) for each in workers}
        for index, path in enumerate(tqdm(paths, unit="schema", mininterval=1)):
            case = read_maskbench(path)
            case.spare_tokens = args.spare
            if case.valid:
                judged.append(case.name)
            # Whoever goes first meets the coldest processor caches, so that place rotates.
            turn = index % len(workers)
            for each in workers[turn:] + workers[:turn]:
                outcomes[each.name][case.name] = each.measure(
                    case, args.timeout, args.clock, warm=not args.no_warm
                )

    common = [name for name in judged if all(results[name].passed for results in outcomes.values())]
    timed = {engine: [results[name] for name in common] for engine, results in outcomes.items()}
    report.print_setting(args.engines)
    print_coverage(outcomes, judged, workers)
    if common:
        print_speed(timed, loads)
        if args.plot:
            plot_tails(timed, args.plot)
    if args.worst:
        print_worst(outcomes[args.engines[0]], args.worst)
    if args.details:
        write_details(outcomes, args.details)


def steps(runs):
    """Every step of some lists of instances, in microseconds."""
    return np.concatenate([np.zeros(0), *(times for instances in runs for times in instances)]) / 1e3


def total(outcome):
    return outcome.first_mask + sum(map(sum, outcome.steps))


def speed_figures(outcomes, load):
    tokens = steps(outcome.steps for outcome in outcomes)
    first_masks = np.array([outcome.first_mask for outcome in outcomes]) / 1e3
    figures = {
        "Per token, mean (µs)": tokens.mean(),
        **{f"Per token, p{q} (µs)": np.percentile(tokens, q) for q in (50, 90, 99, 99.9)},
        "Per token, worst (µs)": tokens.max(),
        "First mask, median (µs)": np.median(first_masks),
        "First mask, mean (µs)": first_masks.mean(),
        "First mask, p90 (µs)": np.percentile(first_masks, 90),
        "First mask, p99 (µs)": np.percentile(first_masks, 99),
        "Total for a schema, mean (ms)": np.mean([total(outcome) for outcome in outcomes]) / 1e6,
        "Cold process: loading the vocabulary (ms)": load[0] * 1e3,
        "Cold process: vocabulary (MB)": load[1] / 1e6,
        "Cold process: first schema's first mask (µs)": first_masks[0],
        f"Cold process: first mask, median of {COLD_SCHEMAS} schemas (µs)": np.median(
            first_masks[:COLD_SCHEMAS]
        ),
    }
    for label, times in {
        "Cold process": steps(outcome.steps for outcome in outcomes[:COLD_SCHEMAS]),
        "First instances": steps(outcome.steps[:1] for outcome in outcomes),
        "Warm, second pass": steps(outcome.warm_steps for outcome in outcomes),
    }.items():
        if len(times):
            figures[f"{label}: per token, mean (µs)"] = times.mean()
            figures[f"{label}: per token, p99 (µs)"] = np.percentile(times, 99)
    return figures


def print_speed(timed, loads):
    figures = {engine: speed_figures(outcomes, loads[engine]) for engine, outcomes in timed.items()}
    ours = next(iter(timed))
    rows = {label: {engine: figures[engine][label] for engine in timed} for label in figures[ours]}
    tokens = len(steps(outcome.steps for outcome in timed[ours]))
    title = f"Speed, on the {len(timed[ours]):,} schemas ({tokens:,} tokens) that every engine passes"
    report.print_comparison(title, list(timed), rows)


def print_coverage(outcomes, judged, workers):
    columns = {}
    for each in workers:
        results = outcomes[each.name]
        errors = [outcome.error.split(":")[0] for outcome in results.values()]
        walks = [results[name].walks for name in judged if results[name].walks is not None]
        columns[each.name] = {
            "Pass rate": f"{np.mean([results[name].passed for name in judged]):.2%}" if judged else None,
            "Leaks": sum(outcome.leaked > 0 for outcome in results.values()),
            "Valid instance refused": sum(outcome.wrongly_refused > 0 for outcome in results.values()),
            "Not compiled": errors.count("refused"),
            "Failed while matching": errors.count("failed"),
            "Time-outs": errors.count("time-out"),
            "Crashes": errors.count("crash"),
            "Peak memory of the process (MB)": each.peak_bytes / 1e6,
            "Vocabulary walks for a schema, mean": np.mean(walks) if walks else None,
        }
    first = workers[0].name
    rows = [[label, *(column[label] for column in columns.values())] for label in columns[first]]
    title = f"Coverage of {len(outcomes[first]):,} schemas, {len(judged):,} of them with a valid instance"
    report.print_table(title, ["", *columns], rows)


def print_worst(results, count):
    header = ["", "first mask (µs)", "tokens", "all tokens (µs)", "worst token (µs)", "walks"]
    passed = {name: (outcome, steps([outcome.steps])) for name, outcome in results.items() if outcome.passed}
    rows = [
        [name, outcome.first_mask / 1e3, len(times), times.sum(), times.max(initial=0), outcome.walks]
        for name, (outcome, times) in passed.items()
    ]
    for title, column in (("Slowest first masks", 1), ("Slowest tokens in all", 3)):
        report.print_table(title, header, sorted(rows, key=lambda row: -row[column])[:count])
    failures = [(name, outcome) for name, outcome in results.items() if not outcome.passed]
    print(f"\nFailures ({len(failures)})\n")
    for name, outcome in sorted(failures, key=lambda failure: -failure[1].leaked)[:count]:
        verdict = "LEAK" if outcome.leaked else outcome.error or "a valid instance was refused"
        print(f"{name}: {verdict.splitlines()[0]}")


def write_details(outcomes, path):
    with open(path, "w", encoding="utf-8") as file:
        for engine, results in outcomes.items():
            for name, outcome in results.items():
                line = {key: value for key, value in vars(outcome).items() if "steps" not in key}
                line |= {"tokens": sum(map(len, outcome.steps)), "total": total(outcome)}
                print(json.dumps({"engine": engine, "name": name, **line}), file=file)


def plot_tails(timed, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    per_token, first_mask = figure.subplots(1, 2)
    for engine, outcomes in timed.items():
        first_masks = np.array([outcome.first_mask for outcome in outcomes]) / 1e3
        for axes, times in ((per_token, steps(each.steps for each in outcomes)), (first_mask, first_masks)):
            shares = np.geomspace(1, 1 / len(times), 200)
            axes.loglog(np.quantile(times, 1 - shares), shares, label=engine)
    for axes, title, unit in ((per_token, "Per token", "tokens"), (first_mask, "First mask", "schemas")):
        axes.set(title=title, xlabel="microseconds", ylabel=f"share of {unit} that take longer")
        axes.grid(alpha=0.3)
    per_token.legend()
    figure.savefig(path)


if __name__ == "__main__":
    main()
