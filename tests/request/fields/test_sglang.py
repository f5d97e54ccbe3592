import json

import pytest

from maskwright.guard import bodies, load_settings
from maskwright.request.fields.sglang import find_sglang_constraints


def counted(body):
    return bodies.inspect(json.dumps(body).encode(), 10_000).fingerprints


@pytest.mark.parametrize(
    ("field", "key", "source"),
    [("regex", "regex", "a+"), ("ebnf", "grammar", 'root ::= "a"'), ("json_schema", "json", '{"const": 1}')],
)
def test_the_guard_counts_a_constraint_as_the_same_wherever_it_stands(field, key, source):
    expected = counted({"structured_outputs": {key: source}})
    assert len(expected) == 1
    assert counted({field: source}) == counted({"sampling_params": {field: source}}) == expected
    assert "/generate" in load_settings().paths


def test_each_request_of_a_batch_counts_and_an_empty_field_does_not():
    params = [{"regex": "a"}, {"regex": "b"}, {"regex": "a"}, {"regex": "", "ebnf": None}, None, 7]
    assert len(counted({"sampling_params": params})) == 2


def test_a_malformed_one_names_its_own_field():
    (constraint,) = find_sglang_constraints({"sampling_params": {"regex": 5}})
    assert (constraint.field, constraint.problem) == ("sampling_params.regex", "must be a string")


def test_a_field_that_vllm_ignores_does_not_stand_in_for_a_guided_one():
    body = json.dumps({"regex": "a+", "guided_regex": "a+"}).encode()
    assert json.loads(bodies.inspect(body, 10_000).rewritten)["structured_outputs"] == {"regex": "a+"}
