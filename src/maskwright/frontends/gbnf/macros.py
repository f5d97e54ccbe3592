"""What xgrammar's macros mean."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from maskwright.errors import GrammarError, place_in
from maskwright.frontends import markers, regex, substrings
from maskwright.frontends.builder import Builder
from maskwright.frontends.gbnf.calls import ArgumentKind, MacroCall
from maskwright.frontends.graph import postorder
from maskwright.frontends.json_text import UNESCAPED
from maskwright.frontends.source import Source, quote
from maskwright.ir import charset
from maskwright.ir.nodes import NOTHING, Alt, Meet, Node, Repeat, Rule, Seq, Token

_REGEX_FLAGS = "isu"


class Macros:
    def __init__(self, source: Source, builder: Builder, rule_named: Callable[[str, int], Rule]) -> None:
        self.source = source
        self.builder = builder
        self.rule_named = rule_named

    def expand(self, call: MacroCall) -> Node:
        meaning, known = MACROS[call.name]
        for name, argument in call.named.items():
            if name not in known:
                advice = f"use {' or '.join(map(quote, known))}" if known else "remove it"
                raise self.source.error(
                    f"`{call.name}` has no argument {quote(name)}; {advice}", argument.offset
                )
        return meaning(self, call)

    def pattern(self, pattern: str, offset: int, *, json_string: bool) -> Node:
        """With `json_string` it stands between quotes, so it matches no character that needs an escape."""
        build = self.builder
        try:
            node = regex.build(pattern, build, ecma=True)
        except GrammarError as error:
            vars(error).update(place_in(self.source.text, offset))
            raise
        if not json_string or node is NOTHING:
            return node
        return build.adopt(Meet((node, build.repeat(build.chars(UNESCAPED)))), build.shortest[node])

    def regex(self, call: MacroCall) -> Node:
        if len(call.positional) != 1:
            raise self.source.error('`Regex` takes one pattern, as in `Regex("[a-z]+")`', call.offset)
        pattern, flags = call.positional[0], self._option(call, "flags", "string", "")
        if flags.strip(_REGEX_FLAGS):
            raise self.source.error("the flags of `Regex` are `i`, `s` and `u`", call.named["flags"].offset)
        text = (f"(?{flags})" if flags else "") + pattern.of_kind("string", self.source)
        return self.pattern(
            text, pattern.offset, json_string=self._option(call, "json_string", "boolean", False)
        )

    def substring(self, call: MacroCall) -> Node:
        chunks = [chunk.of_kind("string", self.source) for chunk in call.positional]
        return self.builder.adopt(substrings.runs_of(chunks, self.source.work), 0)

    def tag_dispatch(self, call: MacroCall) -> Node:
        """Free text, in which the first tag to be completed must be followed by its rule."""
        work = self.source.work
        tags, excludes = self._triggers(call, "string")
        stops = [*[tag for tag, _ in tags], *excludes]
        self._check_tags(call, stops)
        free = self.builder.adopt(markers.text_without(stops), 0)
        # The text before a tag must not complete another stop with the beginning of that tag.
        by_endings: dict[tuple[str, ...], list[tuple[str, Node]]] = {}
        for tag, rule in tags:
            work.spend(markers.cost(tag))
            by_endings.setdefault(markers.overlaps(stops, tag, work), []).append((tag, rule))
        steps = [
            Seq((self.builder.adopt(markers.not_ending_in(free, endings), 0), self._one_of(group)))
            for endings, group in by_endings.items()
        ]
        return self._dispatch(call, free, Alt(steps))

    def token_tag_dispatch(self, call: MacroCall) -> Node:
        """The same, with free tokens and a single token for each trigger."""
        triggers, excludes = self._triggers(call, "number")
        stops = [*[token for token, _ in triggers], *excludes]
        if len({token for token, _ in triggers} - set(excludes)) < len(triggers):
            raise self.source.error(
                "a trigger is listed twice, or is among the `excludes`; keep one", call.offset
            )
        free = Repeat(self._token(stops, negated=True))
        calls = Alt([Seq((self._token([token]), rule)) for token, rule in triggers])
        return self._dispatch(call, free, Seq((free, calls)))

    def _dispatch(self, call: MacroCall, free: Node, step: Node) -> Node:
        loops = self._option(call, "loop_after_dispatch", "boolean", True)
        return Seq((Repeat(step), free)) if loops else Alt((step, free))

    def _triggers(self, call: MacroCall, kind: ArgumentKind) -> tuple[list[tuple[Any, Node]], list[Any]]:
        """Each trigger with its rule, and the `excludes`, which are of the same kind."""
        triggers: list[tuple[Any, Node]] = []
        for pair in call.positional:
            if pair.kind != "list" or len(pair.value) != 2:
                raise self.source.error("expected a trigger and its rule, in brackets", pair.offset)
            trigger, name = pair.value
            rule = self.rule_named(name.of_kind("rule", self.source), name.offset)
            triggers.append((trigger.of_kind(kind, self.source), rule))
        return triggers, [
            item.of_kind(kind, self.source) for item in self._option(call, "excludes", "list", ())
        ]

    def _check_tags(self, call: MacroCall, stops: Sequence[str]) -> None:
        """`stops` are the tags, in the order of the arguments, and then the excluded strings."""
        if not all(stops):
            raise self.source.error("a tag or an excluded string is empty; remove it", call.offset)
        for index, (pair, tag) in enumerate(zip(call.positional, stops, strict=False)):
            self.source.work.spend(len(stops) * (1 + len(tag) // 32) // 8)
            if rivals := [stop for at, stop in enumerate(stops) if at != index and stop in tag]:
                message = f"the tag {quote(tag)} holds {quote(rivals[0])}, which ends the free text too"
                raise self.source.error(f"{message}; keep one", pair.offset)

    def _one_of(self, tags: list[tuple[str, Node]]) -> Node:
        """As in a structural tag, the name of a special token of the vocabulary stands for that token."""
        node = markers.one_of(tags)
        for part in postorder(node, _items, self.source.work):
            if not isinstance(part, (Seq, Alt, Rule)):
                self.builder.adopt(part, 1)
        return node

    def _token(self, ids: Sequence[int], *, negated: bool = False) -> Node:
        return self.builder.adopt(Token(ids=charset.merge(zip(ids, ids, strict=True)), negated=negated), 1)

    def _option(self, call: MacroCall, name: str, kind: ArgumentKind, default: Any) -> Any:
        return call.named[name].of_kind(kind, self.source) if name in call.named else default


def _items(node: Node) -> Sequence[Node]:
    return node.items if isinstance(node, (Seq, Alt)) else ()


MACROS: dict[str, tuple[Callable[[Macros, MacroCall], Node], tuple[str, ...]]] = {
    "Regex": (Macros.regex, ("flags", "json_string")),
    "Substring": (Macros.substring, ()),
    "TagDispatch": (Macros.tag_dispatch, ("loop_after_dispatch", "excludes")),
    "TokenTagDispatch": (Macros.token_tag_dispatch, ("loop_after_dispatch", "excludes")),
}
"""Each macro's meaning, and the names of its arguments. The lexer reads `Token` and `ExcludeToken` whole."""
