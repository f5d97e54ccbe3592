import gzip
import json
import random
import zlib
from decimal import Decimal

import pytest

from tests.guard.support import Host, chat, metric, schema

pytestmark = pytest.mark.anyio


def text(number):
    return json.dumps(chat(schema(number)))


ENCODERS = {
    "bom": lambda body: body.encode("utf-8-sig"),
    "utf-16": lambda body: body.encode("utf-16"),
    "utf-32-be": lambda body: body.encode("utf-32-be"),
    "escaped key": lambda body: body.replace("response_format", "response\\u005fformat").encode(),
    "repeated key": lambda body: b'{"response_format": null, ' + body[1:].encode(),
    "odd numbers": lambda body: b'{"a": NaN, "b": 1e999999999, ' + body[1:].encode(),
    "lone surrogate": lambda body: body.replace("private", "\\ud800").encode(),
    "gzip": lambda body: gzip.compress(body.encode()),
    "deflate": lambda body: zlib.compress(body.encode()),
    "chunks": lambda body: [bytes([byte]) for byte in body.encode()],
    "large": lambda body: body.replace("private", "x" * 200_000).encode(),
}


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
async def test_every_encoding_of_a_body_is_counted_and_passed_on_as_it_came(encode):
    host = Host(mode="enforce", max_distinct=1)
    await host.flood([0])
    known = encode(text(0))
    assert (await host.post(known)).status == 200
    assert host.received[-1][1] == (b"".join(known) if isinstance(known, list) else known)
    assert (await host.post(encode(text(1)))).status == 429


@pytest.mark.parametrize("header", [("content-encoding", "br"), ("content-type", "text/plain")])
async def test_a_false_header_hides_nothing(header):
    host = Host(mode="enforce", max_distinct=1)
    assert await host.flood([0, 1, 0], headers=[header]) == [200, 429, 200]


UNREADABLE = [
    b'{"guided_json": ',
    b'{"a": "\xff"}',
    b"\x1f\x8b nothing",
    gzip.compress(b"{}") + gzip.compress(b"more"),
    b"\x28\xb5\x2f\xfd zstd",
]


async def test_an_unreadable_body_gets_the_app_s_own_answer_and_costs_nothing_if_that_is_a_refusal():
    host = Host(mode="enforce", max_distinct=1)
    for body in UNREADABLE:
        assert (await host.post(body, status=400)).status == 400
    assert [body for _, body in host.received] == UNREADABLE


async def test_an_unreadable_body_that_the_app_serves_counts_as_a_new_constraint():
    host = Host(mode="enforce", max_distinct=4)
    before = metric("maskwright_guard_unreadable_total")
    assert [(await host.post(body)).status for body in UNREADABLE] == [200] * 4 + [429]
    assert metric("maskwright_guard_unreadable_total") == before + 4


@pytest.mark.parametrize("body", [b"", b"[]", b"7", b"null", b"{}"])
async def test_a_body_without_constraints_passes_when_the_quota_is_spent(body):
    host = Host(mode="enforce", max_distinct=1)
    await host.flood([0])
    assert (await host.post(body)).status == 200


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b'{"guided_json": ' + b"[" * 50_000 + b"]" * 50_000 + b"}", "nested too deeply"),
        (b'{"a":' * 50_000, "nested too deeply"),
        (b'{"guided_json": {"maximum": ' + b"9" * 100_000 + b"}}", "too many digits"),
        (b'{"guided_json": {"maximum": 1e' + b"9" * 100 + b"}}", "too many digits"),
    ],
    ids=["arrays", "objects", "digits", "exponent"],
)
async def test_a_body_that_would_break_the_parser_is_a_400(body, message):
    host = Host()
    reply = await host.post(body)
    assert (reply.status, host.received) == (400, [])
    assert message in reply.error["message"]


@pytest.mark.parametrize("depth", [100, 200, 390, 950])
@pytest.mark.parametrize(
    "template",
    [
        '{"guided_json": %s}',
        '{"tools": [{"function": {"name": "f", "parameters": %s}}]}',
        '{"response_format": {"type": "structural_tag", "format": %s}}',
        '{"structured_outputs": {"unknown": %s}}',
    ],
)
async def test_at_any_depth_a_constraint_is_counted_or_refused(depth, template):
    host = Host(mode="enforce", max_distinct=1)
    await host.flood([0])
    assert (await host.post((template % ('{"not":' * depth + "{}" + "}" * depth)).encode())).status in (
        400,
        429,
    )


async def test_a_depth_that_only_the_app_would_choke_on_is_a_400_too():
    host = Host()
    replies = [await host.post(b"[" * depth + b"]" * depth) for depth in (400, 401, 950)]
    assert [reply.status for reply in replies] == [200, 400, 400]


async def test_random_damage_to_a_body_raises_nothing():
    junk = [
        None,
        True,
        0,
        -1e400,
        10**500,
        "",
        "\ud800",
        "auto",
        "json_schema",
        "allowed_tools",
        [],
        {},
        [{}],
        [[]],
    ]
    keys = [
        *("response_format", "text", "format", "type", "json_schema", "schema", "properties", "$ref"),
        *("structured_outputs", "json", "regex", "choice", "grammar", "json_object", "structural_tag"),
        *("tools", "tool_choice", "function", "name", "parameters", "mode", "input_schema"),
        *("guided_json", "guided_regex", "guided_choice", "guided_grammar", "guided_whitespace_pattern"),
    ]
    chance = random.Random(0)

    def value(depth):
        if depth == 0 or chance.random() < 0.3:
            return chance.choice(junk)
        members = {key: value(depth - 1) for key in chance.sample(keys, 5)}
        return [members] if chance.random() < 0.25 else members

    host = Host()
    bodies = [{key: value(3) for key in chance.sample(keys, 3)} for _ in range(1500)]
    assert {(await host.post(body)).status for body in bodies} == {200, 400}


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        ([b"x" * 600] * 2, []),
        ([b"x" * 600] * 2, [("content-length", "5")]),
        ([], [("content-length", "1001")]),
        ([], [("content-length", "9" * 5000)]),
        (gzip.compress(b" " * 100_000), []),
    ],
    ids=["chunked", "false length", "declared", "absurd length", "bomb"],
)
async def test_a_body_past_the_limit_is_a_413(body, headers):
    host = Host(max_body_bytes=1000)
    reply = await host.post(body, headers=headers)
    assert (reply.status, reply.error["code"], host.received) == (413, "body_too_large", [])
    assert (await host.post(b"{}".ljust(1000), headers=[("content-length", "1000")])).status == 200


async def test_millions_of_tiny_values_are_a_413_but_a_long_prompt_is_not():
    host = Host(max_body_bytes="4MB")
    assert (await host.post(b'{"tools": [' + b"{}," * 1_000_000 + b"{}]}")).status == 413
    assert (await host.post({"prompt": "Four words, one comma. " * 150_000})).status == 200


async def test_guided_fields_reach_the_app_as_structured_outputs():
    host = Host()
    sent = gzip.compress(json.dumps({"prompt": "é\ud800", "guided_regex": "a+"}).encode())
    await host.post(sent, headers=[("content-encoding", "gzip"), ("transfer-encoding", "chunked")])
    headers, body = host.received[0]
    assert json.loads(body) == {"prompt": "é\ud800", "structured_outputs": {"regex": "a+"}}
    assert int(headers[b"content-length"]) == len(body)
    assert not {b"content-encoding", b"transfer-encoding"} & set(headers)


async def test_rewriting_keeps_numbers_exact():
    host = Host()
    await host.post(b'{"guided_json": {"enum": [0.10000000000000000001, 1e999, 0.5, 1.0, 2]}}')
    numbers = json.loads(host.received[0][1], parse_float=Decimal)["structured_outputs"]["json"]["enum"]
    assert numbers == [Decimal(text) for text in ("0.10000000000000000001", "1e999", "0.5", "1.0", "2")]


async def test_conflicting_guided_fields_are_a_400():
    reply = await Host().post({**chat(schema(0)), "guided_regex": "a+"})
    assert (reply.status, reply.error["param"]) == (400, "guided_regex")
    assert reply.error["type"] == "invalid_request_error"


@pytest.mark.parametrize("field", ["json", "structural_tag"])
async def test_escaped_commas_in_a_constraint_that_is_text_count_like_plain_ones(field):
    text = b"[" + b"0\\u002c" * 1_000_001 + b"0]"
    reply = await Host(max_body_bytes="8MB").post(
        b'{"structured_outputs": {"%s": "%s"}}' % (field.encode(), text)
    )
    assert (reply.status, reply.error["code"]) == (413, "body_too_large")


def tool(number):
    return {"type": "function", "name": "find", "parameters": schema(number)}


def definition(number):
    return {"type": "tool_definition", "definition": {"name": "find", "input_schema": schema(number)}}


@pytest.mark.parametrize("listed", [{}, {"tools": [{"type": "function", "name": "constant"}]}], ids=len)
@pytest.mark.parametrize(
    "declare",
    [
        lambda *each: {"input": [{"type": "additional_tools", "tools": [tool(n)]} for n in each]},
        lambda *each: {"input": [{"type": "tool_search_output", "tools": [tool(n)]} for n in each]},
        lambda *each: {
            "messages": [{"content": [{"type": "tool_addition", "tool": definition(n)}]} for n in each]
        },
    ],
)
async def test_tools_that_a_conversation_declares_count(declare, listed):
    host = Host(mode="enforce", max_distinct=1)
    turns = [(0,), (0, 0), (1,), (0, 1)]
    assert [(await host.post(declare(*turn) | listed)).status for turn in turns] == [200, 200, 429, 429]
