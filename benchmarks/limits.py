"""What hostile constraints cost, how cost grows below the limits, and how long one grammar holds up a batch.

    python -m benchmarks.limits [--only REGEX]

Each case runs in a process of its own under a 4 GB cap. The exit status is 1 if a hostile input ends in
anything but a working grammar or a `GrammarError`, or takes more than 3 CPU-seconds.
"""

import argparse
import contextlib
import itertools
import json
import os
import re
import resource
import signal
import string
import sys
import time
import warnings
from functools import partial

import maskwright as mw
from benchmarks.llama import load_vocabulary
from benchmarks.report import number, print_table, ratio

MEMORY_CAP = 4 * 2**30
SECONDS_ALLOWED = 3
SECONDS_UNTIL_KILLED = 10
STEPS = 8


def doubling(arrow, first, count=60):
    rules = [f"r{i} {arrow} r{i + 1} r{i + 1}" for i in range(count)]
    return "\n".join([f"{first} {arrow} r0", *rules, f'r{count} {arrow} "a" | "b"'])


def doubling_schema(keyword):
    definitions = {f"d{i}": {keyword: [{"$ref": f"#/$defs/d{i + 1}"}] * 2} for i in range(60)}
    return {"$ref": "#/$defs/d0", "$defs": definitions | {"d60": {"type": "integer"}}}


def independent_ifs(count):
    tests = [{"properties": {f"a{i}": {"const": 1}}, "required": [f"a{i}"]} for i in range(count)]
    return {"allOf": [{"if": test, "then": {"required": [f"b{i}"]}} for i, test in enumerate(tests)]}


def nested_tags(depth):
    inner = '{"type":"optional","content":' * depth + '{"type":"any_text"}' + "}" * depth
    return '{"type":"structural_tag","format":' + inner + "}"


def properties(count):
    return {"type": "object", "properties": {f"p{i}": {"maxLength": i + 1} for i in range(count)}}


def tools(count):
    return [
        {"type": "function", "function": {"name": f"f{i}", "parameters": properties(3)}} for i in range(count)
    ]


def rules(count):
    lines = [f'r{i} ::= "k{i}(" ( root | [0-9]+ ) ")"' for i in range(count)]
    return "\n".join(["root ::= " + " | ".join(f"r{i}" for i in range(count)), *lines])


def choices(count):
    return [f"{i * 7919 % 1_000_003} item" for i in range(count)]


def doubled_words():
    return ["".join(letters) * 2 for letters in itertools.product(string.ascii_lowercase, repeat=3)]


def required_keys(count):
    return properties(count) | {"required": [f"p{i}" for i in reversed(range(count))]}


PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31)
HOSTILE = {
    "50,000 nested groups": ("regex", lambda: "(" * 50_000 + "a" + ")" * 50_000),
    "50,000 nested brackets in GBNF": ("gbnf", lambda: "root ::= " + "(" * 50_000 + '"a"' + ")" * 50_000),
    "50,000 nested brackets in Lark": ("lark", lambda: "start: " + "[" * 50_000 + '"a"' + "]" * 50_000),
    "50,000 nested schemas": ("json_schema", lambda: '{"items":' * 50_000 + "{}" + "}" * 50_000),
    "50,000 nested lists in a const": (
        "json_schema",
        lambda: '{"const":' + "[" * 50_000 + "]" * 50_000 + "}",
    ),
    "50,000 nested formats": ("structural_tag", lambda: nested_tags(50_000)),
    "50,000 stacked repeats": ("gbnf", lambda: 'root ::= "a"' + "+?" * 25_000),
    "((a{1000}){1000}){1000}": ("regex", lambda: "((a{1000}){1000}){1000}"),
    "((a{0,1000}b?){0,1000}c?){0,1000}": ("regex", lambda: "((a{0,1000}b?){0,1000}c?){0,1000}"),
    "GBNF rules that double 60 times": ("gbnf", lambda: doubling("::=", "root")),
    "Lark rules that double 60 times": ("lark", lambda: doubling(":", "start")),
    "Lark terminals that double 60 times": ("lark", lambda: doubling(":", "@").upper().replace("@", "start")),
    "allOf that doubles 60 times": ("json_schema", lambda: doubling_schema("allOf")),
    "prefixItems that double 60 times": ("json_schema", lambda: doubling_schema("prefixItems")),
    "60 independent ifs": ("json_schema", lambda: independent_ifs(60)),
    "minItems: 10**12": ("json_schema", lambda: {"type": "array", "minItems": 10**12}),
    "minLength: 10**8": ("json_schema", lambda: {"type": "string", "minLength": 10**8, "pattern": "^(ab)*$"}),
    "minProperties: 10**7": ("json_schema", lambda: {"type": "object", "minProperties": 10**7}),
    "maximum: 1e999999999": ("json_schema", lambda: '{"type":"number","maximum":1e999999999}'),
    "multipleOf: 1e-999999999": ("json_schema", lambda: '{"type":"number","multipleOf":1e-999999999}'),
    "a number of 5,000,000 digits": ("json_schema", lambda: '{"const":' + "7" * 5_000_000 + "}"),
    "lookaheads for 26 letters": ("regex", lambda: "".join(f"(?=.*{chr(97 + i)})" for i in range(26)) + ".*"),
    "lookaheads that cannot both hold": ("regex", lambda: "(?=.*a.{40}$)(?=.*b.{40}$).*"),
    "lookaheads of prime periods": ("regex", lambda: "".join(f"(?=(a{{{p}}})+$)" for p in PRIMES) + "a*"),
    "600,000 choices": ("choice", lambda: choices(600_000)),
    "an enum of 600,000": ("json_schema", lambda: {"enum": choices(600_000)}),
    "600,000 alternatives in a regex": ("regex", lambda: "|".join(choices(600_000))),
    "600,000 alternatives in GBNF": (
        "gbnf",
        lambda: "root ::= " + "|".join(map(json.dumps, choices(600_000))),
    ),
    "300,000 properties": ("json_schema", lambda: json.dumps(properties(300_000))),
    "a literal of 30 MB": ("choice", lambda: ["ab" * 15_000_000]),
    "30 MB of choices": ("choice", lambda: choices(2_300_000)),
    "30 MB of one regex class": ("regex", lambda: "[" + "a-z" * 10_000_000 + "]"),
    "30 MB of GBNF rules": ("gbnf", lambda: rules(500_000)),
    "30 MB of Lark": ("lark", lambda: "start: " + '"a" ' * 7_500_000),
    "30 MB of numbers in an enum": ("json_schema", lambda: '{"enum":[' + "1.5," * 7_500_000 + "1]}"),
    "30 MB of empty schemas": ("json_schema", lambda: '{"anyOf":[' + "{}," * 10_000_000 + "{}]}"),
    "30 MB of tools": ("tools", lambda: json.dumps(tools(160_000))),
    "a source of 40 MB": ("regex", lambda: "a" * 40_000_000),
}
# Each has a last item, `max_tokens`, that is near from the first token on.
HOSTILE |= {
    "a budget for a{100000000}": ("regex", lambda: "a{100000000}", 1000),
    "a budget and 17,576 long endings": (
        "regex",
        lambda: "(" + "|".join(doubled_words()) + ")x{20000}",
        4000,
    ),
    "a budget and 300 required keys": ("json_schema", lambda: required_keys(300), 1600),
}
GROWTH = {
    "choices": ("choice", choices, 10_000),
    "enum values": ("json_schema", lambda count: {"enum": choices(count)}, 2000),
    "properties": ("json_schema", properties, 200),
    "GBNF rules": ("gbnf", rules, 200),
    "regex alternatives": ("regex", lambda count: "|".join(f"k{i}[a-z]+" for i in range(count)), 500),
    "tools": ("tools", tools, 50),
    "maxLength": ("json_schema", lambda count: {"type": "string", "maxLength": count}, 10_000),
}
AMBIGUOUS = {
    "every bracketing": "root ::= root root | root root root | [a-z ]",
    "palindromes": "root ::= [a-z ]? | "
    + " | ".join(f'"{c}" root "{c}"' for c in "abcdefghijklmnopqrstuvwxyz "),
    "unmatched closers": 'root ::= ( [a-z ] root "1"? | [a-m ] root "2"? | [e-z ] root root "3"? )?',
}


def in_child(name, width, measure, *arguments):
    """`width` cells: `measure`'s, then the megabytes that its process grew by; or why it has none."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
            resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_UNTIL_KILLED, SECONDS_UNTIL_KILLED + 1))
            before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            result = measure(*arguments)
            result.append((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)
        except Exception as error:
            result = [f"FAULT: {type(error).__name__}"]
        os.write(writer, json.dumps(result).encode())
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        reply = pipe.read()
    status = os.waitpid(child, 0)[1]
    cells = json.loads(reply) if reply else [f"FAULT: {signal.strsignal(os.WTERMSIG(status))}"]
    print(name, *map(number, cells), sep="  ", file=sys.stderr)
    return cells + [None] * (width - len(cells))


def first_allowed(row):
    word = int(row.nonzero()[0][0])
    bits = int(row[word])
    return word * 32 + (bits & -bits).bit_length() - 1


def compile_and_walk(vocab, kind, make_source, max_tokens=None):
    source, bitmask = make_source(), mw.allocate_bitmask(1, vocab.size)
    start, outcome, stage = time.process_time(), "works", ""
    try:
        grammar = getattr(mw.Grammar, f"from_{kind}")(source)
        stage = ", while matching"
        matcher = mw.Matcher(grammar, vocab, max_tokens=max_tokens)
        for _ in range(STEPS):
            matcher.fill_bitmask(bitmask)
            if not matcher.accept(first_allowed(bitmask[0])):
                raise AssertionError("a token in the mask was refused")
    except mw.GrammarError as error:
        outcome = getattr(error, "limit", type(error).__name__) + stage
    return [outcome, time.process_time() - start]


def hold_up(text, vocab):
    """One row of a batch of 64 follows the grammar, until it meets a limit or has 200 tokens."""
    ordinary = mw.Matcher(mw.Grammar.from_regex("[a-z ]*"), vocab)
    batch = [mw.Matcher(mw.Grammar.from_gbnf(text), vocab), *[ordinary] * 63]
    bitmask, seconds, outcome = mw.allocate_bitmask(len(batch), vocab.size), [], "works"
    for token in vocab.encode("the river rose after three days of rain " * 25)[:200]:
        start = time.process_time()
        try:
            mw.fill_bitmasks(batch, bitmask)
            batch[0].accept(token)
        except mw.LimitError as error:
            outcome = error.limit
            break
        finally:
            seconds.append(time.process_time() - start)
    return [outcome, len(seconds), max(seconds) * 1000, sum(seconds) * 1000 / len(seconds)]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="", help="run the cases whose names match this regex")
    chosen = re.compile(parser.parse_args().only).search
    warnings.simplefilter("ignore", mw.GrammarWarning)
    vocab = load_vocabulary()
    vocab.encode("a")
    # So that no case pays for importing a front end.
    for kind in {kind for kind, *_ in HOSTILE.values()}:
        with contextlib.suppress(mw.GrammarError):
            getattr(mw.Grammar, f"from_{kind}")(["a"] if kind == "choice" else "{}")

    hostile = [
        [name, *in_child(name, 3, compile_and_walk, vocab, *HOSTILE[name])]
        for name in filter(chosen, HOSTILE)
    ]
    print_table(f"Compiling, and {STEPS} tokens of Llama 3", ["input", "outcome", "CPU s", "MB"], hostile)

    rows = []
    for name in filter(chosen, GROWTH):
        kind, make_source, usual = GROWTH[name]
        small, large = (
            in_child(name, 3, compile_and_walk, vocab, kind, partial(make_source, size))
            for size in (usual, 10 * usual)
        )
        rows.append(
            [name, usual, large[0], small[1], large[1], ratio(large[1], small[1]), small[2], large[2]]
        )
    print_table(
        "At ten times the size", ["", "n", "outcome", "CPU s", "at 10n", "ratio", "MB", "at 10n"], rows
    )

    rows = [[name, *in_child(name, 5, hold_up, AMBIGUOUS[name], vocab)] for name in filter(chosen, AMBIGUOUS)]
    print_table(
        "One ambiguous grammar in a batch", ["", "outcome", "steps", "worst ms", "mean ms", "MB"], rows
    )
    return any(seconds is None or seconds > SECONDS_ALLOWED for _, _, seconds, _ in hostile)


if __name__ == "__main__":
    sys.exit(main())
