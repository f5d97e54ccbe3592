import pytest

from maskwright.ir import nodes
from maskwright.ir.table import flatten
from maskwright.ir.unflatten import unflatten

A, B, C = (nodes.Chars([(code, code + 1)]) for code in (97, 99, 101))
MARKS = nodes.Punctuation(*(nodes.Words([mark]) for mark in ("[]", "[", ",", "]")))
LEXEME = nodes.Lexeme(A, B, anywhere=True)
MEMBERS = [nodes.Member("é", A, True, False, [1]), nodes.Member("", B, False, True, [])]
EXAMPLES = [
    A,
    nodes.Words(["", "a🦊"]),
    nodes.Substrings("ab"),
    nodes.Substrings(["ab", "c"]),
    nodes.Seq([A, B]),
    nodes.Alt([A, B]),
    nodes.Repeat(A, 1, None),
    nodes.Lazy(A, 1, 2),
    nodes.NonEmpty(A),
    nodes.Meet([A], [B, C]),
    nodes.Look(A, behind=True),
    nodes.Scope(A),
    nodes.Multiple(3, 2, 10**20, 10**25, True),
    nodes.Multiple(3),
    nodes.JsonString(A, plain=True),
    nodes.JsonObject(MARKS, C, MEMBERS, [(A, B), (B, C)], 1, 5, extras_anywhere=True, bare=True),
    nodes.DistinctArray(MARKS, A, B, 1, 4, True, C, [nodes.Quota(C, B, A, 2, None)]),
    nodes.Rule("", A),
    nodes.Label(A, 7),
    nodes.Token(["a", "b"], [(1, 2)], negated=True),
    nodes.IfSpecial("a", A, B),
    nodes.TokenCap(A, 3),
    LEXEME,
    nodes.Spaced(A, [LEXEME]),
    nodes.LineEnd(A),
    nodes.Block(A),
    nodes.Lexed(A, [B, C]),
]


@pytest.mark.parametrize("node", EXAMPLES, ids=lambda node: type(node).__name__)
def test_each_field_of_a_node_comes_back(node):
    # A rule's body is written last, and the table then ends with a sequence of the root alone.
    expected = nodes.Seq([node]) if isinstance(node, nodes.Rule) else node
    assert repr(unflatten(flatten(node))[-1]) == repr(expected)


def test_every_kind_of_node_has_an_example():
    kinds = {kind for kind in vars(nodes).values() if isinstance(kind, type) and issubclass(kind, nodes.Node)}
    assert kinds - set(map(type, EXAMPLES)) == {nodes.Node, nodes.Compiled}
