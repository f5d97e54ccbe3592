"""Ordinary constraints that are hard on a lazy automaton, and the memory of many live outputs.

    python -m benchmarks.slow_kinds [--only tokens|outputs|texts]

Each figure comes from a process of its own.
"""

import argparse
import bisect
import colorsys
import glob
import inspect
import json
import multiprocessing
import random
import sched
import shlex
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import resources
from typing import NamedTuple

import numpy as np

import maskwright as mw
from benchmarks import llama
from benchmarks.report import print_table
from benchmarks.worker import CLOCKS, memory

LIVE_OUTPUTS, LIVE_TOKENS = 256, 500
LONG_TEXT = 400_000
BANNED = ["river", "bridge", "castle", "forest", "winter"]
WANTED = [*BANNED, "garden", "window", "market", "silver", "harbor"]
URL = r"^https?://(www\.)?[-a-zA-Z0-9@:%._+~#=]{1,256}\.[a-zA-Z0-9()]{1,6}\b([-a-zA-Z0-9()@:%_+.~#?&/=]*)$"
PASSWORD = r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[@$!%*?&])[A-Za-z\d@$!%*?&]{8,64}"


def common_words(encoding):
    texts = (encoding.decode([token]) for token in range(1_000, 12_000))
    words = (text[1:] for text in texts if text[0] == " " and text[1:].isalpha() and text.isascii())
    return [word for word in words if word.lower() not in WANTED]


def prose(rng, words, count):
    return " ".join(rng.choice(words) + rng.choice(["", "", "", "", ",", "."]) for _ in range(count))


class Kind(NamedTuple):
    name: str
    constraint: str | dict
    """A regular expression or a schema, unless `compile` says otherwise."""
    text: str
    budget: int | None = None
    compile: Callable | None = None
    banned: bytes = b""
    """The tokens that hold this are banned."""


def kinds(rng, words):
    rows = [*strings_and_collections(rng, words), *patterns(rng, words), *grammars(rng, words)]
    return [Kind(*row) for row in rows]


def patterns(rng, words):
    yield (
        "Up to 99 words",
        {"type": "string", "pattern": r"^(\S+\s+){0,99}\S*$"},
        json.dumps(prose(rng, words, 90)),
    )
    yield "Up to 40 sentences of up to 200 characters", r"([^.]{1,200}\.? ?){1,40}", prose(rng, words, 180)
    address = (
        "https://www.docs.example-company.com/guides/getting-started/install.html?lang=en&page=2#requirements"
    )
    yield "A URI with a pattern", {"type": "string", "format": "uri", "pattern": URL}, json.dumps(address)
    yield "A password with four lookaheads", PASSWORD, "correctHorse7Battery!Staple42winter$Garden"
    text = json.dumps(" ".join(f"{prose(rng, words, 16)} {word}" for word in WANTED[:6]))
    yield (
        "Six patterns with word boundaries",
        {"allOf": [{"pattern": rf"\b{word}\b"} for word in WANTED[:6]]},
        text,
    )
    required = [{"pattern": word} for word in WANTED[:5]]
    yield (
        "Five patterns, and one that must not match",
        {"type": "string", "allOf": required, "not": {"pattern": "silver"}},
        text,
    )


def grammars(rng, words):
    for count in (200, 20_000):
        source = f'start: (KEY ":" TEXT "\\n")+\nKEY: /[a-z]+/\nTEXT: /[^\\n]{{1,{count}}}/\n%ignore " "'
        text = "".join(f"note: {prose(rng, words, 100)[: count - 10]}\n" for _ in range(4))
        yield f"Lark, lines of up to {count:,} characters", source, text, None, mw.Grammar.from_lark
    source = (resources.files("lark") / "grammars" / "python.lark").read_text() + "\nstart: file_input\n"
    text = "".join(map(inspect.getsource, (bisect, glob, sched, shlex)))
    yield "Python, four modules", source, text, None, mw.Grammar.from_lark
    text = inspect.getsource(colorsys.rgb_to_hsv)
    yield "Python, `~` banned, budget 4,000", source, text, 4000, mw.Grammar.from_lark, b"~"
    yield "Python, budget 200", source, text, 200, mw.Grammar.from_lark


def strings_and_collections(rng, words):
    keys = sorted({"_".join(random.Random(index).sample(words, 2)) for index in range(250)})
    schema = {"type": "object", "properties": {key: {"type": "integer"} for key in keys}, "required": keys}
    text = json.dumps(dict.fromkeys(random.Random(0).sample(keys, len(keys)), 12))
    yield (
        "250 required keys in any order, budget 4,096",
        schema,
        text,
        4096,
        partial(mw.Grammar.from_json_schema, property_order="any"),
    )
    lines = "\n".join(prose(rng, words, 9)[:80] for _ in range(40))
    yield "Up to 50 lines of up to 80 characters", r"(.{1,80}\n?){1,50}", lines, None
    pattern = rf"(?is)(?!.*\b(?:{'|'.join(BANNED)})\b).{{1,3000}}"
    yield "Text without five words", pattern, prose(rng, words, 400)[:3000], None
    numbers = {"type": "integer", "minimum": 1, "maximum": 200}
    ranking = {"type": "array", "items": numbers, "uniqueItems": True, "minItems": 200}
    yield "A ranking of 1 to 200, budget 700", ranking, json.dumps(rng.sample(range(1, 201), 200)), 700
    entries = json.dumps({word: rng.randrange(100) for word in rng.sample(words, 140)})
    yield "At least 100 keys, budget 1,024", {"type": "object", "minProperties": 100}, entries, 1024
    patterns = {"type": "string", "maxLength": 2000, "allOf": [{"pattern": word} for word in WANTED]}
    text = json.dumps(" ".join(f"{prose(rng, words, 16)} {word}" for word in rng.sample(WANTED, 10)))
    yield "A string with ten patterns, budget 256", patterns, text, 256
    strings = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
    yield "One long string in a unique array", strings, json.dumps([prose(rng, words, 6_000)]), None


def time_kind(index, clock):
    vocab, encoding, clock = llama.load_vocabulary(), llama.load_encoding(), CLOCKS[clock]
    name, constraint, text, budget, compile_, char = kinds(random.Random(0), common_words(encoding))[index]
    banned = [token for token, piece in enumerate(vocab.tokens) if char and piece and char in piece]
    bitmask, times = mw.allocate_bitmask(1, vocab.size), []
    start = clock()
    compile_ = compile_ or (
        mw.Grammar.from_regex if isinstance(constraint, str) else mw.Grammar.from_json_schema
    )
    matcher = mw.Matcher(compile_(constraint), vocab, max_tokens=budget, banned_token_ids=banned)
    matcher.fill_bitmask(bitmask, 0)
    first = clock() - start
    for token in encoding.encode_ordinary(text):
        assert bitmask[0, token >> 5] >> (token & 31) & 1, name
        start = clock()
        matcher.accept(token)
        matcher.fill_bitmask(bitmask, 0)
        times.append((clock() - start) / 1e3)
    assert matcher.is_complete, name
    return [name, len(times), np.mean(times), np.percentile(times, 99), max(times), first / 1e6]


def any_object(rng, words):
    def value(depth):
        kind = rng.randrange(4 if depth < 2 else 3)
        if kind == 3:
            return {rng.choice(words): value(depth + 1) for _ in range(3)}
        return [rng.randrange(1000), prose(rng, words, 4), [rng.choice(words), True]][kind]

    return json.dumps({"_".join(rng.sample(words, 2)): value(0) for _ in range(LIVE_TOKENS // 5)})


def time_live_outputs(clock):
    vocab, encoding, rng, clock = (
        llama.load_vocabulary(),
        llama.load_encoding(),
        random.Random(0),
        CLOCKS[clock],
    )
    words = common_words(encoding)
    outputs = [encoding.encode_ordinary(any_object(rng, words)) for _ in range(LIVE_OUTPUTS)]
    grammar = mw.Grammar.from_json_schema({"type": "object"})
    matchers = [mw.Matcher(grammar, vocab) for _ in outputs]
    bitmask, times = mw.allocate_bitmask(LIVE_OUTPUTS, vocab.size), []
    mw.set_thread_count(1)
    mw.fill_bitmasks(matchers, bitmask)
    before = peak = memory("VmRSS")
    for step in range(LIVE_TOKENS):
        start = clock()
        accepted = [matcher.accept(tokens[step]) for matcher, tokens in zip(matchers, outputs, strict=True)]
        mw.fill_bitmasks(matchers, bitmask)
        times.append((clock() - start) / 1e6)
        assert all(accepted)
        peak = max(peak, memory("VmRSS"))
    return [(peak - before) / 1e6, np.median(times), max(times), max(times) / np.median(times)]


def read_long_text(method, word):
    vocab = mw.Vocabulary([*(bytes([byte]) for byte in range(256)), None], eos_token_ids=[256])
    grammar = mw.Grammar.from_json_schema({"type": "string", "maxLength": 10 * LONG_TEXT})
    text = json.dumps(word * (LONG_TEXT // len(word.encode())), ensure_ascii=False)
    before, start = memory("VmHWM"), time.process_time()
    assert (
        grammar.matches(text)
        if method == "matches"
        else mw.Matcher(grammar, vocab).accept_bytes(text.encode())
    )
    return [f"{method}, {word!r}", (memory("VmHWM") - before) / 1e6, (time.process_time() - start) * 1e3]


def alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=["tokens", "outputs", "texts"])
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="cpu is steadier on a busy machine")
    args = parser.parse_args()
    if args.only in (None, "tokens"):
        count = len(kinds(random.Random(0), [str(number) for number in range(200)]))
        header = ["", "tokens", "mean (µs)", "p99 (µs)", "worst (µs)", "first mask (ms)"]
        print_table("Per token", header, [alone(time_kind, index, args.clock) for index in range(count)])
    if args.only in (None, "outputs"):
        header = ["", "growth (MB)", "median step (ms)", "worst step (ms)", "worst ÷ median"]
        row = [f"{LIVE_OUTPUTS} of {LIVE_TOKENS} tokens", *alone(time_live_outputs, args.clock)]
        print_table("Live outputs of any object", header, [row])
    if args.only in (None, "texts"):
        cases = [(method, word) for method in ("matches", "accept_bytes") for word in ("word ", "é雪\n")]
        rows = [alone(read_long_text, *case) for case in cases]
        print_table("A string of 400 KB with a maxLength", ["", "growth (MB)", "CPU (ms)"], rows)


if __name__ == "__main__":
    main()
