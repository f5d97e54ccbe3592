import json
import random
from itertools import permutations

import pytest

import maskwright as mw
from tests.frontends.json_schema.support import ROUNDS, check_values, oracle

TEXT = {"type": "string"}


def record(optional=(), **properties):
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


def in_every_order(value):
    return [dict(items) for items in permutations(value.items())]


def test_the_orders_of_both_properties_and_required_are_accepted():
    for required in permutations("abcd"):
        schema = {"properties": dict.fromkeys("abcd", TEXT), "required": list(required)}
        check_values(schema, [dict.fromkeys(order, "") for order in ("abcd", required)], [])


def test_keys_on_which_they_agree_keep_their_order():
    schema = {**record(reason=TEXT, answer=TEXT, note=TEXT), "required": ["reason", "note", "answer"]}
    check_values(schema, [], [dict.fromkeys(("answer", "reason", "note"), "")])


REPLY = record(text=TEXT, type={"enum": ["reply", "answer"]})
GIVE_UP = record(type={"const": "give_up"})


@pytest.mark.parametrize("extra_keys", [True, False])
@pytest.mark.parametrize(
    ("schema", "wrap"),
    [
        ({"anyOf": [REPLY, GIVE_UP]}, None),
        ({"anyOf": [REPLY, record(reason=TEXT, type={"const": "give_up"})]}, None),
        ({"anyOf": [{**REPLY, "propertyOrdering": ["text", "type"]}, GIVE_UP]}, None),
        ({"oneOf": [{"$ref": "#/$defs/a"}, {"anyOf": [GIVE_UP, TEXT]}], "$defs": {"a": REPLY}}, None),
        ({"anyOf": [record(step=REPLY), record(step=GIVE_UP)]}, lambda value: {"step": value}),
        ({"anyOf": [{"items": REPLY}, {"items": GIVE_UP}]}, lambda value: [value]),
        ({"items": REPLY, "contains": record(text={"const": "x"})}, lambda v: [v, {**v, "text": "x"}]),
    ],
)
def test_a_tag_that_is_written_first_is_offered_every_branch(schema, wrap, extra_keys):
    values = in_every_order({"type": "reply", "text": "At noon."})
    check_values(schema, map(wrap, values) if wrap else values, [], extra_keys=extra_keys)


def test_branches_that_all_start_with_their_tag_keep_their_order():
    branches = [record(type={"const": name}, reason=TEXT, answer=TEXT) for name in "ab"]
    first, *others = in_every_order({"type": "b", "reason": "", "answer": ""})
    check_values({"oneOf": branches}, [first], others)


@pytest.mark.parametrize("seed", range(3 * ROUNDS))
def test_no_prefix_is_allowed_for_one_branch_and_refused_for_another(seed, byte_vocab):
    """If a model can write a key and its colon, it can go on to each branch that those entries fit."""
    rng = random.Random(seed)
    for _ in range(25):
        branches = []
        for tag in range(rng.randint(2, 3)):
            names = ["t", *rng.sample("abc", rng.randint(0, 3))]
            names = names if seed % 3 == 0 else rng.sample(names, len(names))
            values = {name: {"const": tag} if name == "t" else {"const": 0} for name in names}
            branches.append(record([name for name in "abc" if rng.random() < 0.3], **values))
        grammar = mw.Grammar.from_json_schema({"anyOf": branches}, for_writing=True)
        for branch in branches:
            value = {name: schema["const"] for name, schema in branch["properties"].items()}
            for text in map(json.dumps, in_every_order(value)):
                assert oracle(branch)(text)
                up_to_tag = text[: text.index('"t": ') + len('"t": ')]
                matcher = mw.Matcher(grammar, byte_vocab)
                if matcher.accept_bytes(up_to_tag.encode()):
                    assert matcher.accept_bytes(str(value["t"]).encode()), (branches, text)
