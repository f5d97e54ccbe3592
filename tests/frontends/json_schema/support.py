"""Helpers for the JSON Schema tests: compiling, an exact oracle, and random walks."""

import json
import os
from fractions import Fraction

import jsonschema
import numpy as np
import pytest

import maskwright as mw
from maskwright.frontends import json_schema
from maskwright.ir.program import load
from maskwright.limits import Work

ROUNDS = int(os.environ.get("MASKWRIGHT_PROPERTY_ROUNDS", "1"))
"""Multiplies the number of random cases."""
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_6 = "http://json-schema.org/draft-06/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"


def language(schema, **options):
    """A function that says whether a text matches."""
    program = load(json_schema.parse(schema, Work(), **options).root)
    return lambda text: program.matches(text.encode("utf-8", "surrogatepass"))


def check(schema, accept, reject, **options):
    """Each case is a whole JSON text."""
    matches = language(schema, **options)
    assert [text for text in accept if not matches(text)] == []
    assert [text for text in reject if matches(text)] == []


def check_values(schema, accept, reject, **options):
    check(schema, map(dumps, accept), map(dumps, reject), **options)


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def refusal(schema, **options):
    with pytest.raises(mw.GrammarError) as caught:
        mw.Grammar.from_json_schema(schema, **options)
    return caught.value


def oracle(schema, formats=True):
    """`jsonschema`'s verdict on a JSON text, with exact numbers and no duplicate keys."""
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)

    def number(text):
        mantissa, _, exponent = text.lower().partition("e")
        value = Fraction(mantissa) * Fraction(10) ** max(-1000, min(1000, int(exponent or 0)))
        return int(value) if value.denominator == 1 and kind is not jsonschema.Draft4Validator else value

    def distinct(pairs):
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    def read(text):
        return json.loads(text, parse_float=number, object_pairs_hook=distinct)

    checker = jsonschema.Draft202012Validator.FORMAT_CHECKER if formats else None
    validator = kind(read(json.dumps(schema)), format_checker=checker)
    return lambda text: validator.is_valid(read(text))


_END = 256
_WANDERING = np.full(_END + 1, 0.01)
_WANDERING[[*b"abc012-.e\\tfn"]] = 1
_WANDERING[[*b'"[]{},:', _END]] = 2
_CLOSING = np.full(_END + 1, 1.0)
_CLOSING[[*b" \t\r\n[{\\", *range(128, 256)]] = 0.02
_CLOSING[[*b",:@"]] = 30
_CLOSING[[*b'"]}', _END]] = 1000


def walk(grammar, byte_vocab, rng, wander=40, longest=600):
    """A random document, or `None` if it is still going after `longest` bytes. No mask may be empty."""
    matcher, bitmask = mw.Matcher(grammar, byte_vocab), mw.allocate_bitmask(1, byte_vocab.size)
    text = bytearray()
    while len(text) < longest:
        matcher.fill_bitmask(bitmask, 0)
        allowed = np.unpackbits(bitmask.view(np.uint8), bitorder="little")[: _END + 1]
        assert allowed.any(), f"dead end after {bytes(text)!r}"
        totals = np.cumsum(allowed * (_WANDERING if len(text) < wander else _CLOSING))
        token = int(np.searchsorted(totals, rng.random() * totals[-1], side="right"))
        if token == _END:
            return text.decode()
        assert matcher.accept(token)
        text.append(token)
    return None
