"""What the Python fuzzers run. Any exception that leaves a target is a fault."""

import contextlib
import hashlib
import random
import warnings

import maskwright as mw
from fuzz.seeds import KINDS
from tests.reference.masks import allowed

# Low, so that an input costs milliseconds.
LIMITS = mw.Limits(max_states=2000, max_compile_work=30_000, max_step_work=100_000)
CHECKSUM_BYTES = 32

_VOCAB = mw.Vocabulary([bytes([byte]) for byte in range(256)] + [None], eos_token_ids=[256])
_JSON_OPTIONS = [{}, {}, {"lenient": True}, {"property_order": "any"}, {"whitespace": 2}, {"max_digits": 3}]
_OPTIONS = {
    "regex": [{}, {"dialect": "ecma"}, {"search": True}],
    "json_schema": _JSON_OPTIONS,
    "structural_tag": _JSON_OPTIONS,
    "tools": [{}, {"tool_choice": "required"}, {"style": "qwen_xml"}, {"parallel": False}],
}


@contextlib.contextmanager
def _refusals_allowed():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mw.GrammarWarning)
        try:
            yield
        except mw.GrammarError as error:
            if not str(error).replace("\n", "").isprintable():
                raise AssertionError(f"a message holds control characters: {str(error)!a}") from None


def _walk(grammar, seed):
    rng = random.Random(seed)
    matcher = mw.Matcher(grammar, _VOCAB)
    for _ in range(6):
        tokens = sorted(allowed(matcher, _VOCAB))
        if not tokens or not matcher.accept(rng.choice(tokens)):
            break
    str(matcher.explain(rng.randrange(_VOCAB.size)))


def parsers(data):
    """The first two bytes choose the front end and its options, and the rest is the source."""
    if len(data) < 2:
        return
    kind = KINDS[data[0] % len(KINDS)]
    options = _OPTIONS.get(kind, [{}])
    compile_source = getattr(mw.Grammar, f"from_{kind}")
    text = data[2:].decode(errors="surrogateescape")
    with _refusals_allowed():
        _walk(compile_source(text, limits=LIMITS, **options[data[1] % len(options)]), data[1])


def loader(data):
    """The checksum is made right, as a hostile writer's would be."""
    body = data[:-CHECKSUM_BYTES]
    with _refusals_allowed():
        grammar = mw.Grammar.from_bytes(body + hashlib.sha256(body).digest(), limits=LIMITS)
        mw.Grammar.from_bytes((grammar + "a").to_bytes(), limits=LIMITS)
        _walk(grammar, len(data))
