import itertools
import json

from maskwright.guard.keys import DECODER, key_of
from maskwright.request.fields import find_constraints

SCHEMAS = [
    '{"type": "number", "maximum": 0.1}',
    '{"maximum": 1e-1, "description": "A share.", "type": "number"}',
    '{"type": "number", "maximum": 0.10000000000000000001}',
    '{"type": "number", "maximum": 0.10000000000000000002}',
    '{"type": "number", "maximum": 1e390}',
    '{"type": "number", "maximum": 1e391}',
    '{"properties": {"a": {}, "b": {}}}',
    '{"properties": {"a": {"title": "A"}, "b": {}}}',
    '{"properties": {"b": {}, "a": {}}}',
    '{"properties": {"a": {}, "b": {}, "description": {}}}',
    '{"const": {"description": "one"}}',
    '{"const": {"description": "two"}}',
    '{"const": 1}',
    '{"const": true}',
    '{"const": "\\ud800"}',
    "true",
]
PLACES = [
    lambda schema: f'{{"guided_json": {schema}}}',
    lambda schema: json.dumps({"guided_json": schema}),
    lambda schema: f'{{"structured_outputs": {{"json": {schema}, "disable_any_whitespace": true}}}}',
    lambda schema: f'{{"tools": [{{"type": "function", "name": "f", "parameters": {schema}}}]}}',
    lambda schema: f'{{"tools": [{{"type": "function", "name": "g", "parameters": {schema}}}]}}',
    lambda schema: (
        f'{{"tools": [{{"type": "function", "name": "f", "parameters": {schema}, "description": ""}}]}}'
    ),
]


def test_keys_tell_apart_exactly_what_fingerprints_do():
    constraints = [
        find_constraints(DECODER.decode(place(schema)))[0] for schema in SCHEMAS for place in PLACES
    ]
    names = [(key_of(constraint), constraint.fingerprint(), constraint) for constraint in constraints]
    assert len({key for key, _, _ in names}) == (len(SCHEMAS) - 2) * (len(PLACES) - 2)
    for (key, fingerprint, one), (other_key, other_fingerprint, other) in itertools.combinations(names, 2):
        assert (key == other_key) == (fingerprint == other_fingerprint), (one, other)


def test_a_field_that_costs_a_tool_a_new_compile_makes_a_new_key():
    tools = [{"type": "function", "function": {"name": "f", "revision": number}} for number in range(2)]
    one, other = (find_constraints({"tools": [tool]})[0] for tool in tools)
    assert one.compile().fingerprint != other.compile().fingerprint
    assert key_of(one) != key_of(other)
