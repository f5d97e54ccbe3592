"""Floods the caches with unique constraints, and checks that memory and the disk stay within their limits.

    python -m benchmarks.flood [--count 100000]

Two processes compile constraints that no one has seen, each with a matcher and masks on Llama 3's vocabulary,
into one cache folder. One takes the whole count. The other is killed with SIGKILL and started again, several
times. The `MASKWRIGHT_*` variables set the memory limits.
"""

import argparse
import fcntl
import itertools
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from tqdm import tqdm

import maskwright as mw
from benchmarks import llama
from benchmarks.report import print_table
from maskwright.cache.config import parse_size
from maskwright.compiler import saved

MB = 2**20
STEADY_COUNT = 20
STEADY_EVERY = 250


def constraint(name, number):
    """A grammar and one of its outputs. Most are schemas. The regular expressions flood the mask cache."""
    if number % 10 == 0:
        return mw.Grammar.from_regex(f"[^{chr(0x100 + number % 50_000)}!]*!{name}"), f"some text!{name}"
    if number % 10 == 1:
        return mw.Grammar.from_gbnf(f'root ::= "{name}" | "(" root ("," root)* ")"'), f"(({name}))"
    if number % 10 == 2:
        return mw.Grammar.from_choice([f"{name} {i}" for i in range(20)]), f"{name} 7"
    properties = {
        name: {"type": "string", "maxLength": 20 + number % 500},
        "count": {"type": "integer", "maximum": number},
        "tags": {"type": "array", "items": {"enum": [f"{name}-a", f"{name}-b"]}},
    }
    schema = {"type": "object", "properties": properties, "required": [name]}
    return mw.Grammar.from_json_schema(schema), f'{{"{name}": "some text", "count": 1, "tags": []}}'


def serve(vocab, bitmask, name, number):
    grammar, text = constraint(name, number)
    matcher = mw.Matcher(grammar, vocab)
    for token in [*vocab.encode(text), llama.END]:
        matcher.fill_bitmask(bitmask, 0)
        if not (bitmask[0, token // 32] >> token % 32 & 1 and matcher.accept(token)):
            raise AssertionError(f"{text!r} was refused at token {token}")


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def memory_row(label, baseline):
    held = [mw.cache_stats()[name]["bytes"] / MB for name in ("grammars", "masks")]
    return [label, (resident_bytes() - baseline) / MB, *held]


def write(label, count, folder, disk_bytes, done, results):
    mw.configure_cache(directory=folder, disk_bytes=disk_bytes, min_free_bytes=0)
    vocab = llama.load_vocabulary()
    bitmask = mw.allocate_bitmask(1, vocab.size)
    for number in [*range(STEADY_COUNT)] * 2:
        serve(vocab, bitmask, f"steady{number}", number)
    baseline, rows, peak = resident_bytes(), [], 0
    for number in range(1, count + 1):
        serve(vocab, bitmask, f"{label}{number}", number)
        if number % STEADY_EVERY == 0:
            steady = number // STEADY_EVERY % STEADY_COUNT
            serve(vocab, bitmask, f"steady{steady}", steady)
        if number % 50 == 0:
            peak = max(peak, resident_bytes() - baseline)
        if number % (count // 10) == 0:
            rows.append(memory_row(f"{number:,}", baseline))
        done.value = number
    # Every miss but the first of each constraint is a steady one that was evicted.
    evicted = mw.cache_stats()["grammars"]["misses"] - count - STEADY_COUNT
    mw.clear_cache()
    rows.append(memory_row("After clear_cache()", baseline))
    results.put((rows, peak, evicted))


def occupied_bytes(folder):
    """As `du` counts. It holds the writers' lock, or it could see both an evicted file and its successor."""
    with open(folder / "maskwright.ledger", "ab") as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        return sum(entry.stat().st_blocks * 512 for entry in [folder, *os.scandir(folder)])


def flood(count, folder, disk_bytes):
    context = multiprocessing.get_context("spawn")
    results, labels = context.SimpleQueue(), itertools.count()

    def start(number):
        done = context.RawValue("q", 0)
        arguments = (f"w{next(labels)}n", number, folder, disk_bytes, done, results)
        process = context.Process(target=write, args=arguments, daemon=True)
        process.start()
        return process, done

    (main, done), (victim, victim_done) = start(count), start(100 * count)
    kills = fullest = 0
    try:
        with tqdm(total=count, unit="constraint", disable=None) as progress:
            while main.is_alive():
                time.sleep(0.5)
                fullest = max(fullest, occupied_bytes(folder))
                progress.update(done.value - progress.n)
                if victim.exitcode is not None:
                    raise SystemExit("the second writer failed")
                if victim_done.value > count // 10:
                    victim.kill()
                    victim.join()
                    kills += 1
                    victim, victim_done = start(100 * count)
    finally:
        for process in (main, victim):
            process.kill()
            process.join()
    if main.exitcode:
        raise SystemExit("the first writer failed")
    return *results.get(), max(fullest, occupied_bytes(folder)), kills


def is_whole(path):
    try:
        return saved.unpack(path.read_bytes()).product is not None
    except mw.GrammarError:
        return False


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=100_000, help="constraints for the first writer")
    parser.add_argument("--disk-bytes", default="32MB", help="the folder's limit (%(default)s)")
    parser.add_argument("--max-growth", default="400MB", help="what memory may grow by (%(default)s)")
    args = parser.parse_args()
    disk_bytes = parse_size(args.disk_bytes, "--disk-bytes")
    max_growth = parse_size(args.max_growth, "--max-growth")
    with tempfile.TemporaryDirectory() as folder:
        rows, peak, evicted, fullest, kills = flood(max(args.count, 10), Path(folder), disk_bytes)
        broken = sum(not is_whole(path) for path in Path(folder).glob("*.mwc"))
    print_table("The first writer's memory, in MB", ["Constraints", "Growth", "Grammars", "Masks"], rows)
    checks = [
        ["Peak growth of memory, MB", peak / MB, f"under {max_growth / MB:g}", peak < max_growth],
        [
            "The folder at its fullest, MB",
            fullest / MB,
            f"at most {disk_bytes / MB:g}",
            fullest <= disk_bytes,
        ],
        ["Steady constraints evicted", evicted, "none", evicted == 0],
        ["Broken entries", broken, "none", broken == 0],
        ["Writers killed", kills, "some", kills > 0],
    ]
    verdicts = [[*row, "yes" if holds else "NO"] for *row, holds in checks]
    print_table("Checks", ["", "Found", "Wanted", "Holds"], verdicts)
    return 0 if all(row[-1] for row in checks) else 1


if __name__ == "__main__":
    sys.exit(main())
