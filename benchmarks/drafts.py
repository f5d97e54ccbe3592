"""Output tokens for each forward pass, with drafts replayed on a model's recorded greedy outputs.

    python -m benchmarks.drafts RECORDING.jsonl ... [--half tuning|held-out|both] [--list]

`benchmarks.drafts_record` makes the recordings. A pass yields the drafted tokens that the model really wrote,
and one more. Each task starts with an empty memory, and no layout is given. The drafter's constants were
chosen on the questions with an even index, so the default is the others.
"""

import argparse
import json
import time
from collections import defaultdict
from functools import cache
from pathlib import Path

import maskwright as mw
from benchmarks import report
from benchmarks.drafts_record import grammar_of

WIDTH = 8
# An estimate: docs/drafts.md says how it comes about.
GPU_ROWS = 200
HALVES = {"tuning": (0,), "held-out": (1,), "both": (0, 1)}


def lookup(ids):
    """n-gram lookup: what followed the latest earlier occurrence of the longest ending, of up to 6 tokens."""
    for size in range(6, 0, -1):
        for start in range(len(ids) - size - 1, -1, -1):
            if ids[start : start + size] == ids[-size:]:
                return ids[start + size :]
    return []


def passes_of(entry, vocab, propose):
    """For each pass, its draft and the tokens that the model wrote from there. The last has no tokens."""
    matcher, output = mw.Matcher(grammar_of(entry), vocab), entry["output_ids"]
    mask = mw.allocate_bitmask(1, vocab.size)
    while True:
        draft, rest = propose(matcher, output[: matcher.num_steps])[:WIDTH], output[matcher.num_steps :]
        if not rest:
            return
        kept = next((i for i, pair in enumerate(zip(draft, rest, strict=False)) if pair[0] != pair[1]), None)
        kept = min(len(draft) if kept is None else kept, len(rest) - 1)
        yield draft, kept
        for token in rest[: kept + 1]:
            matcher.fill_bitmask(mask)
            if not matcher.accept(token):
                raise SystemExit(
                    f"the grammar of {entry['name']} refuses its recorded output; record it again"
                )


class Drafted:
    """Our drafter on a run of outputs, with its time and how well its confidences hold."""

    def __init__(self, vocab, min_confidence=0.0, remembers=True):
        self._vocab, self._min_confidence = vocab, min_confidence
        self._memory = mw.DraftMemory() if remembers else None
        self.seconds = self.proposed = 0
        self.outcomes = []

    def passes(self, entry):
        start = time.thread_time()
        context = mw.DraftContext(self._vocab, entry["prompt_ids"], memory=self._memory or mw.DraftMemory())
        self.seconds += time.thread_time() - start
        drafts = []

        def propose(matcher, _):
            start = time.thread_time()
            drafts.append(matcher.draft(context, WIDTH, self._min_confidence))
            self.seconds += time.thread_time() - start
            return drafts[-1].tokens

        passes = list(passes_of(entry, self._vocab, propose))
        for (tokens, kept), draft in zip(passes, drafts, strict=False):
            self.proposed += len(tokens)
            self.outcomes += [(confidence, i < kept) for i, confidence in enumerate(draft.confidences)]
        return passes


def list_passes(entry, vocab, passes):
    """Accepted drafts, then «refused drafts», then the model's own token and a bar."""

    def text(tokens):
        return repr(vocab.decode(tokens).decode(errors="replace"))[1:-1]

    parts, at = [], 0
    for draft, kept in passes:
        parts.append(
            f"{text(draft[:kept])}«{text(draft[kept:])[:14]}»{text([entry['output_ids'][at + kept]])}"
        )
        at += kept + 1
    print(f"{entry['prompt']}\n    {'|'.join(parts).replace('«»', '')}")


def measure(entries, vocab, lists):
    """A row of the table, and each drafted token's confidence and fate."""
    tokens = sum(len(entry["output_ids"]) for entry in entries)
    ours, alone, sure = Drafted(vocab), Drafted(vocab, remembers=False), Drafted(vocab, min_confidence=0.25)
    counts = defaultdict(int)
    for entry in entries:
        passes = ours.passes(entry)
        if lists:
            list_passes(entry, vocab, passes)
        runs = {
            "forced": passes_of(entry, vocab, lambda matcher, _: matcher.forced_tokens()),
            "n-gram": passes_of(
                entry, vocab, lambda _, output, ids=entry["prompt_ids"]: lookup(ids + output)
            ),
            "ours": passes,
            "alone": alone.passes(entry),
            "sure": sure.passes(entry),
        }
        for name, run in runs.items():
            counts[name] += len(list(run))
    kept = (tokens - counts["sure"]) / sure.proposed
    rates = [tokens / count for count in counts.values()]
    return [len(entries), *rates, f"{kept:.0%}", ours.seconds / tokens * 1e6], ours.outcomes


def print_calibration(outcomes):
    by_tenth = defaultdict(list)
    for confidence, is_kept in outcomes:
        by_tenth[min(int(confidence * 10), 9)].append(is_kept)
    rows = [
        [f"{tenth / 10:.1f} to {(tenth + 1) / 10:.1f}", len(fates), f"{sum(fates) / len(fates):.2f}"]
        for tenth, fates in sorted(by_tenth.items())
    ]
    report.print_table("Confidence against the truth", ["Confidence", "Tokens", "Accepted"], rows)


def print_estimate(tasks, vocab_of):
    """Hosts draft only the tokens whose confidence is at least their row's share of a step's cost."""

    def replayed(min_confidence):
        passes = proposed = 0
        for (model, _), entries in tasks.items():
            drafted = Drafted(vocab_of(model), min_confidence)
            passes += sum(len(drafted.passes(entry)) for entry in entries)
            proposed += drafted.proposed
        return tokens / passes, proposed / passes

    def gain(batch, tokens_a_pass, width):
        return tokens_a_pass * (GPU_ROWS + batch) / (GPU_ROWS + batch * (1 + width))

    tokens = sum(len(entry["output_ids"]) for entries in tasks.values() for entry in entries)
    widest, rows = replayed(0)[0], []
    for batch in (1, 16, 64, 128, 256):
        narrowed, width = replayed(batch / (batch + GPU_ROWS))
        rows.append([str(batch), gain(batch, widest, WIDTH), gain(batch, narrowed, width), width])
    title = f"Estimated speed against no drafts, if a step costs 1 + rows / {GPU_ROWS}"
    report.print_table(title, ["Batch", f"{WIDTH} drafts", "Narrowed", "Mean width"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recordings", type=Path, nargs="+")
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--list", action="store_true", help="print each output, pass by pass")
    args = parser.parse_args()

    vocab_of, tasks = cache(mw.Vocabulary.from_pretrained), defaultdict(list)
    for path in args.recordings:
        for entry in map(json.loads, path.read_bytes().splitlines()):
            calls_nothing = "tools" in entry and b"<tool_call>" not in vocab_of(entry["model"]).decode(
                entry["output_ids"]
            )
            if entry["index"] % 2 in HALVES[args.half] and not calls_nothing:
                tasks[entry["model"], entry["task"]].append(entry)
    rows, outcomes = [], []
    for (model, task), entries in tasks.items():
        row, own = measure(sorted(entries, key=lambda entry: entry["index"]), vocab_of(model), args.list)
        rows.append([f"{task}, {model.rpartition('/')[2]}", *row])
        outcomes += own
    header = ["", "Outputs", "Forced", "n-gram", "Drafts", "No memory", "Over 0.25", "Kept", "µs a token"]
    report.print_table(f"Tokens for each pass, with up to {WIDTH} drafts", header, rows)
    print_calibration(outcomes)
    print_estimate(tasks, vocab_of)


if __name__ == "__main__":
    main()
