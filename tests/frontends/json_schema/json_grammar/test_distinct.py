import json
import random
from decimal import Decimal

import pytest

import maskwright as mw
from tests.frontends.json_schema.support import ROUNDS, check, check_values, oracle, walk

TEXT, NUMBER, INTEGER = ({"type": name} for name in ("string", "number", "integer"))


def set_of(item, **more):
    return {"type": "array", "items": item, "uniqueItems": True, **more}


def record(optional=(), **properties):
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


def written(value, rng):
    """One of the many texts of a value."""
    gap = rng.choice(["", " ", "\n  "])
    if isinstance(value, dict):
        entries = [f'"{key}"{gap}:{gap}{written(item, rng)}' for key, item in value.items()]
        return "{" + f",{gap}".join(rng.sample(entries, len(entries))) + gap + "}"
    if isinstance(value, list):
        return "[" + gap + ",".join(written(item, rng) for item in value) + "]"
    if isinstance(value, Decimal):
        plain, exponent = f"{value:f}", value.adjusted() - rng.randint(-2, 3) * bool(value)
        scientific = f"{value.scaleb(-exponent):f}" + rng.choice(["e{}", "E{:+03}"]).format(exponent)
        return rng.choice([plain, plain + ("0" if "." in plain else ".00"), scientific])
    return json.dumps(value, ensure_ascii=rng.random() < 0.5).replace("/", rng.choice(["/", "\\/"]))


NUMBERS = [Decimal(text) for text in ("0", "1", "-1", "1.5", "15", "1500", "0.015", "1e20")]
TEXTS = ["", "a", "a/b", "é", '"', "🌵", "a b"]


@pytest.mark.parametrize(
    ("item", "make"),
    [
        (NUMBER, lambda rng: rng.choice(NUMBERS)),
        ({"type": "array", "items": TEXT}, lambda rng: rng.choices(TEXTS, k=rng.randint(0, 2))),
        (
            record(["y", "z"], x=NUMBER, y=TEXT, z=record(a=NUMBER, b={"type": "boolean"})),
            lambda rng: dict(
                [("x", rng.choice(NUMBERS[3:5])), ("y", "é"), ("z", {"a": NUMBERS[1], "b": True})][
                    : rng.randint(1, 3)
                ]
            ),
        ),
    ],
)
def test_items_are_compared_by_value_however_they_are_written(item, make):
    schema, rng = set_of(item), random.Random(0)
    grammar = mw.Grammar.from_json_schema(schema, for_writing=True, property_order="any")
    is_valid = oracle(schema)
    texts = [written([make(rng) for _ in range(rng.randint(2, 4))], rng) for _ in range(200 * ROUNDS)]
    assert [text for text in texts if grammar.matches(text) != is_valid(text)] == []
    assert 20 < sum(map(is_valid, texts)) < len(texts) - 20


def test_many_optional_keys_come_in_any_order():
    rng, names = random.Random(0), "abcdefghij"
    schema = set_of(record(names, **dict.fromkeys(names, INTEGER), inner=record(a=INTEGER)))
    grammar, is_valid = mw.Grammar.from_json_schema(schema, for_writing=True), oracle(schema)

    def item():
        entries = [f'"{name}": 1' for name in rng.sample("bcj", rng.randint(2, 3))]
        entries.insert(rng.randint(0, 2), '"inner": {"a": 1}')
        return "{" + ", ".join(entries) + "}"

    texts = [f"[{item()}, {item()}]" for _ in range(100)]
    assert list(filter(grammar.matches, texts)) == list(filter(is_valid, texts)) != texts
    assert grammar.matches('[{"a": 1, "inner": {"a": 1}}, {"inner": {"a": 1}}]')
    assert not grammar.matches('[{"b": 1, "inner": {"a": 1}, "b": 2}, {"inner": {"a": 1}}]')


TAGGED = record(["note"], name=TEXT, note=TEXT, size=INTEGER, tags=set_of(TEXT))


@pytest.mark.parametrize("options", [{}, {"extra_keys": False}, {"property_order": "any"}])
def test_items_that_hold_sets(options):
    def items(*rows):
        return [{"name": name, "size": size, "tags": list(tags)} for name, size, tags in rows]

    accept = [
        items(("a", 1, "xy"), ("b", 1, "xy"), ("c", 1, "")),
        items(("a", 1, "xy"), ("a", 2, "xy")),
        items(("a", 1, "xy"), ("a", 1, "zw")),
        [{"note": "first", **item} for item in items(("a", 1, "xy"), ("b", 1, "xy"))],
        [{**item, "note": "last"} for item in items(("a", 1, "xy"), ("b", 1, "xy"))],
    ]
    reject = [items(("a", 1, "xy"), ("a", 1, "xy")), items(("a", 1, "xx"), ("b", 1, "xy"))]
    check_values(set_of(TAGGED), accept, reject, **options)


def test_an_identifier_may_be_nested_or_optional():
    nested = set_of(record(owner=record(id=NUMBER), seats=set_of(INTEGER)))
    template = '[{"owner": {"id": 1.50}, "seats": [1, 2]}, {"owner": {"id": %s}, "seats": [1, 2]}]'
    check(nested, [template % "2"], [template % "1.5"])
    optional = set_of(record(["phase", "name", "on"], phase={"enum": ["x", "y"]}, name=TEXT, on=set_of(TEXT)))
    check_values(optional, [[{"phase": "x", "name": name, "on": ["p", "q"]} for name in "abc"]], [])


def test_a_set_of_sets_that_share_nothing():
    with pytest.warns(mw.GrammarWarning, match="some valid lists cannot be written"):
        mw.Grammar.from_json_schema(set_of(set_of(TEXT)))
    check_values(set_of(set_of(TEXT)), [[["a", "b"], ["c", "d"]]], [[["a", "b"], ["a", "b"]], [["a", "a"]]])
    check_values(set_of(set_of(TEXT), minItems=2), [[["a"], ["b"]]], [[["a", "b"]]])


@pytest.mark.parametrize(
    "schema",
    [
        set_of(record("abcdefg", **{name: {"const": 1} for name in "abcdefg"}), minItems=3),
        set_of(TAGGED, minItems=2, maxItems=3),
        set_of(set_of({"type": "integer", "minimum": 0, "maximum": 2})),
        set_of({"type": "number", "minimum": 0, "maximum": 1, "multipleOf": 0.5}, minItems=3),
        set_of(
            {"anyOf": [record(["b"], a={"const": 1}, b={"enum": [0, 1]}), record(b={"const": 1}), NUMBER]}
        ),
        set_of(record(id={"enum": [1, 2]}, parts={"$ref": "#"})),
    ],
)
@pytest.mark.filterwarnings("ignore::maskwright.GrammarWarning")
def test_walks_are_valid_and_never_stuck(schema, byte_vocab):
    grammar, rng = mw.Grammar.from_json_schema(schema, for_writing=True), random.Random(0)
    texts = list(filter(None, [walk(grammar, byte_vocab, rng, wander=120) for _ in range(40 * ROUNDS)]))
    assert len(texts) > 20
    assert list(filter(oracle(schema), texts)) == texts


def test_a_long_text_of_a_value_bars_its_short_text_in_the_same_token():
    tokens = [*(bytes([byte]) for byte in b"[]1.0,2"), b",1,", b",2,", None]
    vocab = mw.Vocabulary(tokens, eos_token_ids=[len(tokens) - 1])
    matcher = mw.Matcher(mw.Grammar.from_json_schema(set_of(NUMBER)), vocab)
    assert matcher.accept_bytes(b"[1." + b"0" * 20)
    bitmask = mw.allocate_bitmask(1, vocab.size)
    matcher.fill_bitmask(bitmask, 0)
    assert [bool(bitmask[0, 0] >> tokens.index(token) & 1) for token in (b",1,", b",2,")] == [False, True]
