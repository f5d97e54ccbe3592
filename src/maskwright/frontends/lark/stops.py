"""Refuses the one use of the `stop` attribute that has two meanings.

On a server, llguidance and xgrammar both leave a stop in the output, so it is a `suffix`. But where the next
terminal always begins with the stop, as in `line[stop=";"] ";"`, llguidance lets one `;` serve both, while
xgrammar wants two. Which terminals come next is not worked out: any in the file counts.
"""

from __future__ import annotations

from collections.abc import Iterator

from maskwright.frontends.graph import postorder
from maskwright.frontends.lark.syntax import Definition, Embedded, File, Name, TerminalPattern
from maskwright.frontends.lark.terminals import Terminals
from maskwright.ir.nodes import ANY_TEXT, Alt, Meet, Node, Seq, children, literal
from maskwright.ir.program import load

_QUESTION_COST = 100


def check_stops(file: File, terminals: Terminals) -> None:
    if not file.stops:
        return
    source = terminals.source
    followers = dict.fromkeys(_terminals_in_rules(file, terminals))
    for stop, offset in {terminals.meaning(stop): stop.offset for stop in reversed(file.stops)}.items():
        for follower in followers:
            source.work.spend(_QUESTION_COST)
            if load(Meet((follower,), (Seq((stop, ANY_TEXT)),)), source.work.limits).is_empty:
                message = (
                    "another terminal begins with this `stop`, and engines differ on whether the text then "
                    "comes once or twice; write `suffix=` instead, and do not repeat it after the rule"
                )
                raise source.error(message, offset)


def _terminals_in_rules(file: File, terminals: Terminals) -> Iterator[Node]:
    """Their texts. An embedded grammar stands for its first terminal, so its shortest text stands for it."""
    work = terminals.source.work
    bodies: Node = Alt([rule.body for rule in file.definitions.values() if not rule.is_terminal])
    for part in postorder(
        bodies, lambda node: node.arguments if type(node) is Name else children(node), work
    ):
        if type(part) is TerminalPattern:
            yield terminals.meaning(Definition("", part.offset, part))
        elif type(part) is Embedded:
            work.spend(_QUESTION_COST)
            if example := load(part.node, work.limits).example():
                yield literal(example.decode())
        elif type(part) is Name:
            named = file.definitions.get(part.name)
            # With `max_tokens` a terminal may be empty, so it need not begin with anything.
            if named and named.is_terminal and named.max_tokens is None:
                yield terminals.meaning(named)
