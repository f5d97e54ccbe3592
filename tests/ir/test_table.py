"""Python and the core both read the table, so the two must number its operations alike."""

import re
import struct
from pathlib import Path

import pytest

from maskwright.ir import nodes
from maskwright.ir.program import load
from maskwright.ir.table import Op, Prelude, flatten
from tests.reference.generators import punctuation

HEADER = Path(__file__).parents[2] / "native" / "table" / "table.hpp"
A = nodes.Chars([(97, 97)])


def class_name(op):
    return op.name.title().replace("_", "")


def test_the_core_gives_each_operation_the_same_name_and_value():
    body = re.search(r"enum class Op : u32 \{(.*?)\};", HEADER.read_text(), re.DOTALL)[1]
    declared = [entry.strip() for entry in re.sub(r"//.*", "", body).split(",") if entry.strip()]
    assert declared == [f"{class_name(op)} = {op.value}" for op in Op]


@pytest.mark.parametrize(
    "node",
    [
        A,
        nodes.Words(["ab"]),
        nodes.Seq([A, A]),
        nodes.Alt([A, A]),
        nodes.Repeat(A, 0, 2),
        nodes.NonEmpty(A),
        nodes.Meet([A]),
        nodes.Look(A),
        nodes.Scope(A),
        nodes.Multiple(3),
        nodes.JsonString(A),
        nodes.JsonObject(punctuation("{", "}"), A),
        nodes.DistinctArray(punctuation("[", "]"), A, A),
        nodes.Label(A, 1),
        nodes.Token(["a"]),
        nodes.IfSpecial("a", A, A),
        nodes.TokenCap(A, 1),
        nodes.Substrings("ab"),
        nodes.Rule("rule", A),
    ],
    ids=lambda node: type(node).__name__,
)
def test_a_node_is_written_as_the_operation_of_its_name(node):
    table = flatten(node).table
    written, offset = [], 0
    while offset < len(table):
        op, children, data = struct.unpack_from("<3I", table, offset)
        written.append(class_name(Op(op)))
        offset += 4 * (3 + children + data)
    # A rule's body is written after it, and every other node after its children.
    assert written[0 if isinstance(node, nodes.Rule) else -1] == type(node).__name__


def brackets():
    rule = nodes.Rule("brackets", nodes.NOTHING)
    rule.body = nodes.Alt([A, nodes.Seq([nodes.literal("("), rule, nodes.literal(")")])])
    return rule


def test_tables_that_begin_with_one_prelude_write_only_their_own_nodes():
    shared, unused = brackets(), nodes.literal("unused")
    prelude = Prelude([shared, unused])
    for mark in "!?":
        table = flatten(nodes.Seq([shared, nodes.literal(mark)]), prelude)
        assert table.count == flatten(shared).count + 2
        texts = ["((a))!", "((a))?", "((a))", "unused"]
        assert [text for text in texts if load(table).matches(text.encode())] == ["((a))" + mark]


@pytest.mark.parametrize("is_rule", [False, True])
def test_the_root_may_be_in_the_prelude(is_rule):
    rule = brackets()
    program = load(flatten(rule if is_rule else rule.body, Prelude([rule, nodes.literal("unused")])))
    assert program.matches(b"((a))")
    assert not program.matches(b"unused")
