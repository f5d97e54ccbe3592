"""Random schemas against `jsonschema`, from both sides: given values, and documents that the masks write."""

import random

import pytest

import maskwright as mw
from tests.frontends.json_schema import generate
from tests.frontends.json_schema.support import ROUNDS, dumps, oracle, walk

pytestmark = pytest.mark.filterwarnings("ignore::maskwright.GrammarWarning")

OPTIONS = [
    {},
    {"property_order": "any"},
    {"extra_keys": False, "whitespace": "compact"},
    {"whitespace": 2},
    {"max_digits": 2, "max_string_length": 2, "max_items": 2},
    {"whitespace_pattern": " ?"},
]


def compiled(schema, **options):
    try:
        return mw.Grammar.from_json_schema(schema, **options)
    except mw.GrammarError as error:
        assert error.pointer is not None, (schema, error)  # noqa: PT017
        return None


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_values_are_judged_as_jsonschema_judges_them(seed):
    rng = random.Random(seed)
    verdicts = set()
    for _ in range(40):
        schema = generate.Schemas(rng, exact=True).document()
        grammar, is_valid = compiled(schema, property_order="any"), oracle(schema)
        for text in {dumps(generate.value(rng)): None for _ in range(60)}:
            verdict = is_valid(text)
            verdicts.add(verdict)
            assert (grammar is not None and grammar.matches(text)) == verdict, (dumps(schema), text)
    assert verdicts == {True, False}


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_nothing_invalid_is_accepted_or_written(seed, byte_vocab):
    rng = random.Random(seed)
    finished = 0
    for _ in range(40):
        schema = generate.Schemas(rng, exact=False).document()
        if rng.random() < 0.6:
            schema["type"] = rng.choice(["object", "array"])
        options = rng.choice(OPTIONS)
        grammar, is_valid = compiled(schema, **options), oracle(schema)
        if grammar is None:
            continue
        walks = list(filter(None, [walk(grammar, byte_vocab, rng) for _ in range(8)]))
        finished += len(walks)
        for text in [*walks, *filter(grammar.matches, [dumps(generate.value(rng)) for _ in range(60)])]:
            assert is_valid(text), (dumps(schema), options, text)
    assert finished > 100


@pytest.mark.parametrize("seed", range(2 * ROUNDS))
def test_lenient_never_narrows_for_what_it_drops(seed):
    rng = random.Random(seed)
    dropped = 0
    for _ in range(40):
        schema = generate.Schemas(rng, exact=True).document()
        schema["definitions"]["shared"]["pattern"] = r"(.)\1"
        schema["allOf"] = [
            {rng.choice(["not", "if"]): {"$ref": "#/definitions/shared"}, "then": {"type": "null"}}
        ]
        grammar, is_valid = compiled(schema, property_order="any", lenient=True), oracle(schema)
        dropped += grammar is not None and bool(grammar.unenforced)
        for text in filter(is_valid, [dumps(generate.value(rng)) for _ in range(60)]):
            assert grammar.matches(text), (dumps(schema), text)
    assert dropped > 5
