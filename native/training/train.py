"""Gives a build of the core typical work, so that the compiler can learn which of its paths are hot.

    python train.py PATH_OF_THE_CORE

It runs while a wheel is built. So it makes up its own vocabulary and schemas, from the package's source.
"""

from __future__ import annotations

import json
import random
import re
import sys
from collections.abc import Iterator
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
SCHEMAS = 300

SCALARS: list[tuple[dict[str, Any], Any]] = [
    ({"type": "boolean"}, True),
    ({"type": "integer"}, 8080),
    ({"type": "integer", "minimum": 1, "maximum": 100}, 42),
    ({"type": "number"}, 37.75),
    ({"type": ["string", "null"]}, None),
    ({"type": "string", "maxLength": 40}, "a short name"),
    ({"type": "string", "format": "date-time"}, "2001-02-03T04:05:06Z"),
    ({"type": "string", "format": "uri"}, "https://www.example.org/some/path"),
    ({"type": "string", "pattern": "^[a-z][a-z0-9_-]{2,30}$"}, "some-name_12"),
    ({"type": "string", "pattern": "^(?=.*[A-Z])(?=.*[0-9]).{8,24}$"}, "Some words 42"),
    ({}, {"key": [1, "text"]}),
]
PROGRAM = r"""
start: statement+
statement: NAME "=" sum ";" | "if" "(" sum ")" "{" statement* "}"
sum: sum ("+" | "-") value | value
value: NAME | NUMBER | TEXT | value "." NAME | value "(" [sum ("," sum)*] ")" | "(" sum ")"
NAME: /[A-Za-z_][A-Za-z0-9_]*/
NUMBER: /[0-9]+/
TEXT: /"[^"\n]*"/
%ignore /[ \n]+/
%ignore /#[^\n]*/
"""
# Like the pieces that tokenizers cut a text into before they merge its bytes.
PIECE = re.compile(r" ?[A-Za-z]+|_[a-z]+|[0-9]{1,3}| ?[^\sA-Za-z0-9]{1,4}\n*|\s+(?!\S)|\s")


def made_up_value(rng: random.Random, words: list[str], depth: int = 0) -> tuple[dict[str, Any], Any]:
    """A schema, and a value that satisfies it."""
    kind = rng.choices(["object", "array", "enum", "text", "other"], [4 - depth, 4 - depth, 2, 6, 8])[0]
    if depth == 0 or kind == "object":
        names = ["_".join(rng.sample(words, rng.randint(1, 2))) for _ in range(rng.randint(2, 8))]
        members = {name: made_up_value(rng, words, depth + 1) for name in names}
        schema = {
            "type": "object",
            "properties": {name: member[0] for name, member in members.items()},
            "required": [name for name in members if rng.random() < 0.5],
            "additionalProperties": rng.random() < 0.6,
        }
        return schema, {name: member[1] for name, member in members.items()}
    if kind == "array":
        items, item = made_up_value(rng, words, depth + 1)
        return {"type": "array", "items": items}, [item] * rng.randint(1, 3)
    if kind == "enum":
        return {"enum": (values := rng.sample(words, 4))}, values[0]
    if kind == "text":
        return {"type": "string"}, " ".join(rng.sample(words, rng.randint(1, 8)))
    return rng.choice(SCALARS)


def made_up_outputs(words: list[str]) -> Iterator[tuple[str, Any, str]]:
    """The kind of a constraint, its source, and a text that satisfies it."""
    rng = random.Random(0)
    for _ in range(SCHEMAS):
        schema, value = made_up_value(rng, words)
        yield "json_schema", schema, json.dumps(value, indent=rng.choice([None, None, 2]))
    for _ in range(SCHEMAS // 30):
        a, b, c = rng.sample(words, 3)
        yield (
            "lark",
            PROGRAM + f'UNUSED: "{a}"',
            f'{a} = {b}.{c}(12, "{b} {a}");\nif ({c}) {{ {b} = 1; }} # {c}',
        )
        yield "regex", rf"([A-Z][^.]{{1,{rng.randint(60, 200)}}}\. ?){{1,4}}", f"The {a} {b}. A {c}, {a}."


def load_package(core_path: str) -> Any:
    spec = spec_from_file_location("maskwright._core", core_path)
    assert spec is not None
    sys.modules[spec.name] = core = module_from_spec(spec)
    assert spec.loader is not None
    spec.loader.exec_module(core)
    sys.path.insert(0, str(ROOT / "src"))
    import maskwright

    return maskwright


def main() -> None:
    mw = load_package(sys.argv[1])
    mw.set_thread_count(1)
    source = "".join(path.read_text("utf-8") for path in sorted((ROOT / "src").rglob("*.py")))
    outputs = list(made_up_outputs(sorted(set(re.findall(r"\b[a-z]{3,9}\b", source)))))
    pieces = {piece for text in (source, *[text for _, _, text in outputs]) for piece in PIECE.findall(text)}
    pieces |= {spelling for piece in pieces for spelling in (piece.strip(), piece.title(), piece.upper())}
    pieces |= set(map(str, range(1000)))
    tokens = sorted({piece.encode() for piece in pieces if piece} | {bytes([byte]) for byte in range(256)})
    vocab = mw.Vocabulary([*tokens, None], eos_token_ids=[len(tokens)])
    ids = {token: number for number, token in enumerate(tokens)}
    row = memoryview(bytearray((vocab.size + 31) // 32 * 4)).cast("i")
    for number, (kind, constraint, text) in enumerate(outputs):
        grammar = getattr(mw.Grammar, f"from_{kind}")(constraint)
        output = [ids[piece.encode()] for piece in PIECE.findall(text)]
        for budget in (None, None if number % 8 else len(output) + 20):
            matcher = mw.Matcher(grammar, vocab, max_tokens=budget)
            for token in output:
                matcher.fill_bitmask(row)
                if not matcher.accept(token):
                    raise SystemExit(f"the core refused {tokens[token]!r} in {text!r}")


if __name__ == "__main__":
    main()
