"""How many cases from other engines' own tests get the same verdicts here. It needs no vocabulary.

    python -m benchmarks.peers CASES.jsonl[.xz] [--list]

A case agrees if it compiles, and each of its texts is accepted or rejected as that engine expects, or if both
refuse it. docs/dialects.md gives the reason for each kind of difference.
"""

import argparse
import json
import lzma
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import maskwright as mw
from benchmarks.report import print_table

VERDICTS = ("agrees", "refused", "narrower", "wider")


def read(path):
    with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def differences(case):
    """Each way in which a case disagrees, as one of `VERDICTS` and the error or the text that shows it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", mw.GrammarWarning)
            grammar = getattr(mw.Grammar, f"from_{case['kind']}")(
                case["constraint"], **case.get("options", {})
            )
    except mw.GrammarError as error:
        return [] if case.get("refuse") else [("refused", error.message)]
    if case.get("refuse"):
        return [("wider", "it compiles")]
    return [
        *(("wider", repr(text)) for text in case["reject"] if grammar.matches(text)),
        *(("narrower", repr(text)) for text in case["accept"] if not grammar.matches(text)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--list", action="store_true", help="name each case that does not agree")
    args = parser.parse_args()

    by_kind = defaultdict(Counter)
    for case in read(args.cases):
        result, evidence = next(iter(differences(case)), ("agrees", ""))
        by_kind[case["kind"]][result] += 1
        if args.list and result != "agrees":
            print(f"{case['name']}: {result}: {evidence[:120]}")
    by_kind["all"] = sum(by_kind.values(), Counter())
    rows = [
        [kind, counts.total(), *map(counts.__getitem__, VERDICTS), 100 * counts["agrees"] / counts.total()]
        for kind, counts in by_kind.items()
    ]
    print_table("Cases", ["Kind", "cases", *VERDICTS, "% that agree"], rows)


if __name__ == "__main__":
    main()
