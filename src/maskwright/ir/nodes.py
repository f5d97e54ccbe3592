"""The nodes of the grammar IR. Each denotes a set of texts, which are sequences of code points.

A node is *regular* when it is built from `Chars`, `Words`, `Seq`, `Alt`, `Repeat`, `NonEmpty`, `Meet`,
`Scope`, `Multiple`, `Substrings` and non-recursive `Rule`s alone. Nodes are compared by identity, may be
shared, and are never changed once built, but for `Rule.body`. The core prunes every part that matches
nothing, so a front end need not. The core refuses left recursion: the normaliser removes it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

MAX_CODE_POINT = 0x10FFFF


class Node:
    __slots__ = ()


@dataclass(slots=True, eq=False)
class Chars(Node):
    """One character from sorted, disjoint, inclusive ranges. Surrogates never match."""

    ranges: Sequence[tuple[int, int]]


@dataclass(slots=True, eq=False)
class Words(Node):
    """Any one of these literal texts, however many. One that holds a surrogate never matches."""

    texts: Sequence[str]


@dataclass(slots=True, eq=False)
class Substrings(Node):
    """Any run of consecutive `chunks`, the empty run included. The chunks of a `str` are its characters."""

    chunks: Sequence[str]


@dataclass(slots=True, eq=False)
class Seq(Node):
    items: Sequence[Node]


@dataclass(slots=True, eq=False)
class Alt(Node):
    items: Sequence[Node]


@dataclass(slots=True, eq=False)
class Repeat(Node):
    """`body`, from `low` to `high` times; `None` is no limit. Counts are never unrolled."""

    body: Node
    low: int = 0
    high: int | None = None


@dataclass(slots=True, eq=False)
class NonEmpty(Node):
    """`body` without the empty text."""

    body: Node


@dataclass(slots=True, eq=False)
class Meet(Node):
    """Texts in every one of `all_of` (any text, if there are none) and in none of `none_of`.

    All operands are regular. A length limit is cheapest as an operand `Repeat(ANY_CHAR, low, high)`.
    """

    all_of: Sequence[Node]
    none_of: Sequence[Node] = ()


@dataclass(slots=True, eq=False)
class Look(Node):
    """A lookaround. It stands under a `Scope`, with only `Seq`, `Alt`, `Repeat` and `Look` in between.

    A lookbehind may have any width and may hold other lookbehinds, but no lookahead.
    """

    body: Node
    behind: bool = False
    negated: bool = False


@dataclass(slots=True, eq=False)
class Scope(Node):
    """The whole text that the `Look`s in `body` can see."""

    body: Node


@dataclass(slots=True, eq=False)
class Multiple(Node):
    """Unsigned decimals, `(0|[1-9][0-9]*)(\\.[0-9]+)?`, that `step` divides once scaled by `10**scale`.

    That scaled value is also from `low` to `high`. `step` is below 10**18, `scale` at most 18, and the
    bounds below 10**30. Without `fraction` there is no decimal point, and `scale` must be 0.
    """

    step: int
    scale: int = 0
    low: int = 0
    high: int | None = None
    fraction: bool = False


@dataclass(slots=True, eq=False)
class JsonString(Node):
    """A JSON string, quotes included, whose decoded value is in the regular `value`.

    Every escape is allowed, but for lone surrogates. With `plain`, printable ASCII is written only as
    itself (`\\"` and `\\\\` for those two), so that a constant has only one text and can be forced.
    """

    value: Node
    plain: bool = False


@dataclass(slots=True, eq=False)
class Punctuation:
    """A collection is `empty`, or `open entry (separator entry)* close`. None may match the empty text."""

    empty: Node
    open: Node
    separator: Node
    close: Node


@dataclass(slots=True, eq=False)
class Member:
    """A declared key of a `JsonObject`, written as a `plain` `JsonString`."""

    name: str
    value: Node
    required: bool = False
    ordered: bool = True
    """Ordered members keep their listed order among themselves; the others may stand anywhere."""
    implies: Sequence[int] = ()
    """Indices of the members that must be present when this one is, transitively closed."""


@dataclass(slots=True, eq=False)
class JsonObject(Node):
    """Entries `key colon value` with distinct keys, from `low` to `high` of them.

    Each of `extras` is a regular set of decoded keys and their value. Those sets are disjoint; members'
    names are taken out of them, so a member whose value is `NOTHING` forbids its key. No ordered member
    follows an extra key, unless `extras_anywhere`. `Member.implies` cannot be combined with `low` or `high`.
    """

    punctuation: Punctuation
    colon: Node
    members: Sequence[Member] = ()
    extras: Sequence[tuple[Node, Node]] = ()
    low: int = 0
    high: int | None = None
    extras_anywhere: bool = False
    plain: bool = False
    """Extra keys are written as `plain` `JsonString`s too."""
    bare: bool = False
    """Keys are plain text, never empty, with no quotes. `colon` and `close` may then match the empty text."""


@dataclass(slots=True, eq=False)
class Quota:
    """More items of a `DistinctArray`, disjoint from its others. It has from `low` to `high` of these."""

    strings: Node
    others: Node
    compact: Node | None
    low: int
    high: int | None


@dataclass(slots=True, eq=False)
class DistinctArray(Node):
    """From `low` to `high` distinct items.

    An item is a JSON string whose decoded value is in `strings`, or a non-empty text in `others`. Both are
    regular, and `others` must give each value one text, unless there is `compact`.
    """

    punctuation: Punctuation
    strings: Node
    others: Node
    low: int = 0
    high: int | None = None
    plain: bool = False
    """As for a `JsonString`."""
    compact: Node | None = None
    """The part of `others` that has one text for each value. They are then JSON, compared by value.

    No object in them may have a key twice. An exponent must follow 0, or a mantissa from 0.01 up to 10,000.
    """
    quotas: Sequence[Quota] = ()


@dataclass(slots=True, eq=False)
class Rule(Node):
    """A named node, and the only way to make a cycle: set `body` after building what refers to it."""

    name: str
    body: Node
    offset: int | None = None
    """Where the rule is defined in its source text."""


@dataclass(slots=True, eq=False)
class Label(Node):
    """`body`, with `tag` reported by the core while it is open. It slows matching: use it to explain."""

    body: Node
    tag: int


@dataclass(slots=True, eq=False)
class Token(Node):
    """One whole token out of the inclusive `ids` ranges and `names`; if `negated`, any other text token.

    A name is a special token's, or else the text of one token. A name that the vocabulary lacks is an
    error when a matcher is made.
    """

    names: Sequence[str] = ()
    ids: Sequence[tuple[int, int]] = ()
    negated: bool = False


@dataclass(slots=True, eq=False)
class IfSpecial(Node):
    """`then` if the vocabulary has a special token called `name`, else `otherwise`."""

    name: str
    then: Node
    otherwise: Node


@dataclass(slots=True, eq=False)
class TokenCap(Node):
    """The regular `body`, ended after `tokens` tokens. `body` must hold every prefix of its texts.

    A character that the last token leaves unfinished is still completed.
    """

    body: Node
    tokens: int


@dataclass(slots=True, eq=False)
class Lazy(Node):
    """A `Repeat` that prefers fewer rounds. That matters only in the pattern of a `Lexeme`."""

    body: Node
    low: int
    high: int | None


@dataclass(slots=True, eq=False)
class Lexeme(Node):
    """A terminal of a lexer. It stands in a `Spaced`, and never matches the empty text.

    It takes the match that Python's `re` finds for the regular `pattern` at that place, or with `anywhere`
    any match, provided that this is also a text of the regular `only`. The pattern's `Look`s need no `Scope`:
    they see all the lexer's text.
    """

    pattern: Node
    only: Node
    anywhere: bool = False


@dataclass(slots=True, eq=False)
class Spaced(Node):
    """`body`, and then any number of the `ignored`. It stands under a `Lexed`.

    A body that is no `Lexeme` is hidden from the lexer, whose text ends before it and starts afresh after it.
    It may not match the empty text, unless it is `EMPTY_TEXT`.
    """

    body: Node
    ignored: Sequence[Lexeme] = ()


@dataclass(slots=True, eq=False)
class LineEnd(Node):
    """`blank_lines`, and then the margin of the block that the next `Spaced` or `LineEnd` is in."""

    blank_lines: Node


@dataclass(slots=True, eq=False)
class Block(Node):
    """`body`, at any one column beyond the present one. A `LineEnd` comes before it, and ends it."""

    body: Node


@dataclass(slots=True, eq=False)
class Lexed(Node):
    """The text of one lexer. The leaves of `body` are `Spaced`, and with `margins` also `LineEnd`.

    `margins` has a `Spaced` for each column that a `Block` may have. The first also serves at the very end.
    """

    body: Node
    margins: Sequence[Node] = ()


@dataclass(slots=True, eq=False)
class Compiled(Node):
    """A flattened grammar, embedded at the cost of one copy. It is regular if its source was."""

    table: bytes
    count: int
    """The number of records in `table`."""


EMPTY_TEXT = Seq(())
NOTHING = Alt(())
ANY_CHAR = Chars(((0, MAX_CODE_POINT),))
ANY_TEXT = Repeat(ANY_CHAR)


def literal(text: str) -> Node:
    return Words((text,))


def children(node: Node) -> Sequence[Node]:
    """The nodes that `node` refers to, in the order in which its record lists them."""
    if type(node) is Seq or type(node) is Alt:
        return node.items
    find = _CHILDREN.get(type(node))
    return find(node) if find else ()


def _object_children(node: JsonObject) -> list[Node]:
    found = _marks(node.punctuation)
    found.append(node.colon)
    for member in node.members:
        found.append(member.value)
    for extra in node.extras:
        found += extra
    return found


def _distinct_array_children(node: DistinctArray) -> list[Node]:
    kinds: list[DistinctArray | Quota] = [node, *node.quotas]
    items = [part for kind in kinds for part in (kind.strings, kind.others, kind.compact or kind.others)]
    return [*_marks(node.punctuation), *items]


def _marks(punctuation: Punctuation) -> list[Node]:
    return [punctuation.empty, punctuation.open, punctuation.separator, punctuation.close]


_CHILDREN: dict[type[Node], Callable[[Any], Sequence[Node]]] = {
    **dict.fromkeys(
        (Repeat, Rule, NonEmpty, Look, Scope, Label, TokenCap, Lazy, Block), lambda node: (node.body,)
    ),
    JsonString: lambda node: (node.value,),
    JsonObject: _object_children,
    Meet: lambda node: (*node.all_of, *node.none_of),
    DistinctArray: _distinct_array_children,
    IfSpecial: lambda node: (node.then, node.otherwise),
    Spaced: lambda node: (node.body, *node.ignored),
    Lexeme: lambda node: (node.pattern, node.only),
    Lexed: lambda node: (node.body, *node.margins),
    LineEnd: lambda node: (node.blank_lines,),
}
