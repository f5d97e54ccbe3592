"""Lets a lazy terminal outrank its rivals, as it does in llguidance's lexer.

There a lazy terminal ends the moment that it matches, and every other terminal from the same place is
dropped. That is what makes `call* TEXT`, where a call opens with a lazy `TEXT "<tool>"`, hold every `<tool>`
to the rule for a call.
"""

from __future__ import annotations

from collections.abc import Sequence

from maskwright.frontends.lark.contexts import Contexts, Use
from maskwright.frontends.lark.expansion import Expansion
from maskwright.frontends.lark.syntax import Definition, File
from maskwright.frontends.lark.terminals import Terminals
from maskwright.ir.nodes import ANY_CHAR, ANY_TEXT, Alt, Node, Repeat, Token


class Triggers:
    tells_mentions_apart = True

    def __init__(self, file: File, terminals: Terminals, first: Definition) -> None:
        self._terminals = terminals
        self._uses: dict[Node, Use] = {}
        self._triggers: dict[Node, Node] = {}
        """For a mention of a terminal, the texts of the lazy ones that compete with it."""
        self._unfinished: set[Node] = set()
        """The mentions that other text can follow, so that a trigger might begin in them and end in that."""
        if any(definition.lazy for definition in file.definitions.values()):
            self._find(Contexts(Expansion(file, terminals.source, self, first).start, terminals.source.work))

    @property
    def any_outranked(self) -> bool:
        """Whether any terminal has a rival that outranks it."""
        return bool(self._triggers)

    @property
    def look_ahead(self) -> bool:
        return bool(self._unfinished)

    def outrank(self, pattern: Node, definition: Definition, mention: Node) -> Node:
        """`pattern`, without the texts that a trigger takes from it."""
        build, trigger = self._terminals.builder, self._triggers.get(mention)
        if trigger is None:
            return pattern
        if mention in self._unfinished:
            return build.seq((build.look(trigger, negated=True), pattern))
        beyond = build.repeat(ANY_CHAR, 1) if definition.lazy else ANY_TEXT
        texts = self._terminals.unhurried(definition)
        return self._terminals.meet((texts,), (build.seq((trigger, beyond)),))

    def _find(self, contexts: Contexts) -> None:
        terminals = self._terminals
        for mention, use in self._uses.items():
            definition = use.definition
            if definition is None or use not in contexts:
                continue
            shape = terminals.order.shape(terminals.pattern(definition))
            if shape.shortest == shape.longest or definition.max_tokens is not None:
                continue
            lazy = [rival.definition for rival in contexts.rivals(use) if rival.definition]
            texts = [terminals.unhurried(rival) for rival in lazy if rival.lazy]
            if not texts:
                continue
            self._triggers[mention] = terminals.builder.alt(texts)
            is_followed = any(type(other.symbol) is not Token for other in contexts.after(use))
            if not definition.lazy and (is_followed or shape.looks_around):
                self._unfinished.add(mention)

    # These three make it the `Leaves` of an expansion in which each mention stands for itself.

    def terminal(self, definition: Definition, mention: Node) -> Node:
        pattern = self._terminals.pattern(definition)
        use = self._uses.setdefault(mention, Use(pattern, definition))
        return use if self._terminals.order.shape(pattern).shortest else Repeat(use, 0, 1)

    def embedded(self, node: Node) -> Node:
        return self._uses.setdefault(node, Use(node))

    def choice(self, items: Sequence[Node]) -> Node:
        return Alt(items)
