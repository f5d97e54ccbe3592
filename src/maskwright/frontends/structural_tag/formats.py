"""The meaning of each format type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from maskwright.errors import GrammarError
from maskwright.frontends import markers, regex
from maskwright.frontends.json_schema import load
from maskwright.frontends.structural_tag import host_tags
from maskwright.frontends.structural_tag.arguments import STYLES, ArgumentCompiler, relocate
from maskwright.frontends.structural_tag.fields import Fields, unknown
from maskwright.frontends.structural_tag.xml import is_one_string
from maskwright.ir.combine import either
from maskwright.ir.nodes import (
    ANY_CHAR,
    EMPTY_TEXT,
    NOTHING,
    Alt,
    Meet,
    Node,
    Repeat,
    Seq,
    Token,
    TokenCap,
)

_LARGEST_TOKEN_ID = 2**31 - 1


@dataclass(slots=True)
class _Enclosing:
    """The innermost tag around a format. Free text stops at its end, and errors name its beginning."""

    name: str | None = None
    end_texts: Sequence[str] = ()
    end_tokens: Sequence[int | str] = ()
    is_call: bool = False


_TOP = _Enclosing()


class FormatBuilder:
    def __init__(self, arguments: ArgumentCompiler, has_marked_tools: bool) -> None:
        """If some schema is marked as a tool's, no other schema is taken for one."""
        self._has_marked_tools = has_marked_tools
        self._arguments = arguments
        self._work = arguments.work
        self._ends: dict[tuple[str, ...], Node] = {}
        self.passed_over: dict[GrammarError, None] = {}
        """Why each tool call that was left out cannot be made."""

    def build(self, form: Fields, within: _Enclosing = _TOP) -> Node:
        self._work.spend(10)
        kind = form.get("type", str)
        if kind not in _FORMATS:
            raise form.error(unknown("format type", kind, _FORMATS), "type")
        method, fields = _FORMATS[kind]
        form.only(*fields)
        return method(self, form, within)

    def legacy(self, form: Fields) -> Node:
        form.only("structures", "triggers", *_COUNTS)
        structures = self._usable(form.children("structures"), self._structure)
        return self._triggered(form, structures, _TOP)

    def _structure(self, structure: Fields) -> Node:
        """What follows `begin` in a tag of the legacy form."""
        structure.only("begin", "schema", "end")
        begin, pointer = structure.get("begin", str), f"{structure.pointer}/schema"
        schema = structure.get("schema", dict, bool, str)
        if isinstance(schema, str):
            try:
                schema = load(schema, self._work.limits)
            except GrammarError as error:
                raise relocate(error, pointer, _title(begin)) from None
        content = self._arguments.compile(schema, pointer, _title(begin), is_call=True)
        return Seq((content, self._end([structure.get("end", str)])))

    def const_string(self, form: Fields, within: _Enclosing) -> Node:
        return self._fixed(form.get("value", str))

    def json_schema(self, form: Fields, within: _Enclosing) -> Node:
        schema = form.get("json_schema", dict, bool)
        style = form.get("style", str, default="json" if form.data["type"] == "json_schema" else "qwen_xml")
        if style not in STYLES:
            raise form.error(unknown("argument style", style, STYLES), "style")
        any_order, excludes = form.flag("any_order"), form.texts("excludes")
        name = host_tags.tool_name(schema)
        is_call = name is not None or (within.is_call and not self._has_marked_tools)
        if style != "json" and is_one_string(schema):
            if is_call or not within.end_texts:
                fault = form.error("must be an object, whose keys are this style's arguments", "json_schema")
                self._arguments.faults.add(fault)
                raise fault
            excludes = [*excludes, *within.end_texts]
        max_gap = form.count("max_whitespace_cnt", self._work.limits)
        pointer = f"{form.pointer}/json_schema"
        return self._arguments.compile(
            schema,
            pointer,
            within.name if name is None else f"the tool {name[:160]!r}",
            is_call=is_call,
            style=style,
            any_order=any_order,
            max_gap=max_gap,
            excludes=excludes,
        )

    def regex(self, form: Fields, within: _Enclosing) -> Node:
        pattern = form.get("pattern", str)
        try:
            node = regex.parse(pattern, self._work)
        except GrammarError as error:
            raise relocate(error, f"{form.pointer}/pattern", within.name) from None
        return markers.with_markers(node, self._work) if r"<\|" in pattern else node

    def grammar(self, form: Fields, within: _Enclosing) -> Node:
        text, syntax = form.get("grammar", str), form.get("syntax", str, default="ebnf")
        if syntax not in ("ebnf", "lark"):
            raise form.error(unknown("syntax", syntax, ("ebnf", "lark")), "syntax")
        from maskwright.frontends import gbnf, lark  # Few tags hold a grammar, and these are slow to import.

        try:
            return gbnf.parse(text, self._work) if syntax == "ebnf" else lark.parse(text, self._work)
        except GrammarError as error:
            raise relocate(error, f"{form.pointer}/grammar", within.name) from None

    def any_text(self, form: Fields, within: _Enclosing) -> Node:
        text = self._free_text([*form.texts("excludes"), *within.end_texts])
        max_chars, max_tokens = self._cap(form, "max_chars"), self._cap(form, "max_tokens")
        if max_chars is not None:
            text = Meet((text, Repeat(ANY_CHAR, 0, max_chars)))
        if max_tokens is None:
            return text
        return TokenCap(text, max_tokens) if max_tokens else EMPTY_TEXT

    def token(self, form: Fields, within: _Enclosing) -> Node:
        return _token(_references(form, "token", [form.get("token", int, str)]))

    def exclude_token(self, form: Fields, within: _Enclosing) -> Node:
        return self._other_token(form, within)

    def any_tokens(self, form: Fields, within: _Enclosing) -> Node:
        return Repeat(self._other_token(form, within), 0, self._cap(form, "max_tokens"))

    def sequence(self, form: Fields, within: _Enclosing) -> Node:
        return Seq([self.build(element, within) for element in form.children("elements")])

    def one_of(self, form: Fields, within: _Enclosing) -> Node:
        elements = form.children("elements")
        if not elements:
            raise form.error("needs at least one format", "elements")
        tags = [element for element in elements if element.data.get("type") == "tag"]
        others = [self.build(element, within) for element in elements if element.data.get("type") != "tag"]
        if within is _TOP:
            built = self._usable(tags, self._after_begin)
        else:  # These may be the arguments of one call, which must not go without one of them.
            built = [(tag, self._after_begin(tag)) for tag in tags]
        return either([self._any_tag(built), *others] if tags else others)

    def repeat(self, form: Fields, within: _Enclosing) -> Node:
        kind, limits = form.data["type"], self._work.limits
        if kind == "repeat":
            form.get("min", int)
            low = form.count("min", limits) or 0
            high = None if form.get("max", int) == -1 else form.count("max", limits)
            if high is not None and high < low:
                raise form.error(f"must be at least `min` ({low}), or -1 for no limit", "max")
        else:
            low, high = int(kind == "plus"), 1 if kind == "optional" else None
        return Repeat(self.build(form.child("content"), within), low, high)

    def tag(self, form: Fields, within: _Enclosing) -> Node:
        return self._any_tag([(form, self._after_begin(form))])

    def tags_with_separator(self, form: Fields, within: _Enclosing) -> Node:
        separator = self._fixed(form.get("separator", str))
        tags = call = self._any_tag(self._calls(form))
        if not form.flag("stop_after_first"):
            tags = Seq((call, Repeat(Seq((separator, call)))))
        return tags if form.flag("at_least_one") else Repeat(tags, 0, 1)

    def triggered_tags(self, form: Fields, within: _Enclosing) -> Node:
        return self._triggered(form, self._calls(form), within)

    def token_triggered_tags(self, form: Fields, within: _Enclosing) -> Node:
        triggers = _references(form, "trigger_tokens", form.get("trigger_tokens", list))
        tags = form.children("tags")
        for tag in tags:
            self._work.spend(len(triggers) // 8)
            begin = tag.child("begin").get("token", int, str)
            # Only a vocabulary can tell whether a name and an id are the same token.
            if begin not in triggers and all(type(trigger) is type(begin) for trigger in triggers):
                raise tag.error(f"the token {begin!r} is not one of the `trigger_tokens`", "begin")
        call = self._any_tag(self._calls(form))
        free = Repeat(self._other_token(form, within, triggers))
        return _interleave(free, [(free, call)], form.flag("at_least_one"), form.flag("stop_after_first"))

    def dispatch(self, form: Fields, within: _Enclosing) -> Node:
        rules = self._rules(form, within)
        patterns = [pattern for pattern, _ in rules]
        if not all(isinstance(pattern, str) and pattern for pattern in patterns):
            raise form.error("each rule's pattern must be a non-empty string", "rules")
        self._work.spend(sum(map(markers.cost, patterns)))
        free, calls = self._around_triggers(patterns, form.texts("excludes"), rules)
        return _interleave(free, calls, False, not form.flag("loop", True))

    def token_dispatch(self, form: Fields, within: _Enclosing) -> Node:
        rules = self._rules(form, within)
        triggers = _references(form, "rules", [trigger for trigger, _ in rules])
        call = Alt([Seq((_token([trigger]), content)) for trigger, content in rules])
        free = Repeat(self._other_token(form, _TOP, triggers))
        return _interleave(free, [(free, call)], False, not form.flag("loop", True))

    def _rules(self, form: Fields, within: _Enclosing) -> list[tuple[Any, Node]]:
        rules = form.get("rules", list)
        if not all(isinstance(rule, list) and len(rule) == 2 for rule in rules):
            raise form.error("must be a list of [pattern, format] pairs", "rules")
        return [
            (pattern, self.build(Fields(content, f"{form.pointer}/rules/{i}/1"), within))
            for i, (pattern, content) in enumerate(rules)
        ]

    def _triggered(self, form: Fields, tags: list[tuple[Fields, Node]], within: _Enclosing) -> Node:
        form.get("triggers", list)
        triggers = tuple(form.texts("triggers"))
        by_begin = []
        for tag, rest in tags:
            begin = tag.get("begin", str)
            by_begin.append((begin, rest))
            self._work.spend(len(triggers) // 32 + markers.cost(begin))
            if not begin.startswith(triggers):
                raise tag.error(f"{begin[:80]!r} starts with none of the `triggers`; add one for it", "begin")
        excludes = [*form.texts("excludes"), *within.end_texts]
        no_call: Node = NOTHING
        if leak := host_tags.leak_of([begin for begin, _ in by_begin]):
            if leak.call_looks and not form.flag("at_least_one"):
                no_call = Meet([self._free_text([*triggers, *excludes])], [regex.constant(leak.call_looks)])
            excludes += leak.excludes
            if leak.slip and not form.flag("at_least_one"):
                triggers += (leak.slip,)
                by_begin += [(leak.slip + begin.removeprefix(leak.begin), rest) for begin, rest in by_begin]
        free, calls = self._around_triggers(triggers, excludes, by_begin)
        text = _interleave(free, calls, form.flag("at_least_one"), form.flag("stop_after_first"))
        return either([text, no_call])

    def _around_triggers(
        self, triggers: Sequence[str], excludes: Sequence[str], tags: Sequence[tuple[str, Node]]
    ) -> tuple[Node, list[tuple[Node, Node]]]:
        """The free text, and each group of tags with the free text that may come just before it.

        That text must not end with the start of a trigger or an excluded string which the tag would complete.
        """
        stops = [*triggers, *excludes]
        free = self._free_text(stops)
        initials = {trigger[0] for trigger in triggers}
        risky = [stop for stop in stops if not initials.isdisjoint(stop[1:])]
        groups: dict[tuple[str, ...], list[tuple[str, Node]]] = {}
        for tag in tags:
            endings: tuple[str, ...] = ()
            if risky:
                self._work.spend(len(triggers) // 8)
                trigger = min((trigger for trigger in triggers if tag[0].startswith(trigger)), key=len)
                endings = markers.overlaps(risky, trigger, self._work)
            groups.setdefault(endings, []).append(tag)
        return free, [
            (markers.not_ending_in(free, endings), markers.one_of(group)) for endings, group in groups.items()
        ]

    def _any_tag(self, tags: Sequence[tuple[Fields, Node]]) -> Node:
        by_begin, options = [], []
        for tag, rest in tags:
            begin = tag.get("begin", str, dict)
            if isinstance(begin, str):
                self._work.spend(markers.cost(begin))
                by_begin.append((begin, rest))
            else:
                options.append(Seq((_token(_token_field(tag, "begin")), rest)))
        return either([markers.one_of(by_begin), *options] if by_begin else options)

    def _usable(self, tags: Sequence[Fields], build: Callable[[Fields], Node]) -> list[tuple[Fields, Node]]:
        """Each tag with what follows its `begin`, less the calls of broken tools unless all are broken."""
        built, faults = [], []
        for tag in tags:
            try:
                built.append((tag, build(tag)))
            except GrammarError as error:
                is_tool = not self._has_marked_tools or host_tags.holds_marked_tool(tag.data)
                if not is_tool or error not in self._arguments.faults:
                    raise
                faults.append(error)
        # Harmony lists its messages of free text among the calls.
        if faults and all(tag.data.get("content", {}).get("type") == "any_text" for tag, _ in built):
            raise faults[0]
        self.passed_over |= dict.fromkeys(faults)
        return built

    def _calls(self, form: Fields) -> list[tuple[Fields, Node]]:
        """The `tags` of a format that has triggers or a separator, which is how hosts list tool calls."""
        return self._usable(form.children("tags"), partial(self._after_begin, is_call=True))

    def _after_begin(self, tag: Fields, *, is_call: bool = False) -> Node:
        if tag.data.get("type", "tag") != "tag":
            raise tag.error("only a format of type 'tag' can stand here", "type")
        tag.only("begin", "content", "end")
        begin, end = tag.data.get("begin"), tag.get("end", str, list, dict)
        within = _Enclosing(_title(begin) if isinstance(begin, str) else None, is_call=is_call)
        if isinstance(end, dict):
            within.end_tokens = _token_field(tag, "end")
            closing = _token(within.end_tokens)
        else:
            ends = [end] if isinstance(end, str) else end
            if not ends or not all(isinstance(text, str) for text in ends):
                raise tag.error("must be a string, a token, or a list of one or more strings", "end")
            within.end_texts = [text for text in ends if text]
            content = tag.child("content").data
            if content.get("style") == "qwen_xml" or content.get("type") == "qwen_xml_parameter":
                ends = [host_tags.without_blank_line(begin, text) for text in ends]
            closing = self._end(ends)
        return Seq((self.build(tag.child("content"), within), closing))

    def _end(self, texts: list[str]) -> Node:
        key = tuple(texts)
        if key not in self._ends:
            self._ends[key] = either([self._fixed(text) for text in texts])
        return self._ends[key]

    def _fixed(self, text: str) -> Node:
        self._work.spend(markers.cost(text))
        return markers.fixed_text(text)

    def _free_text(self, stops: list[str]) -> Node:
        self._work.spend(len(stops) + sum(map(len, stops)) // 4)
        return markers.text_without(stops)

    def _other_token(self, form: Fields, within: _Enclosing, triggers: Sequence[int | str] = ()) -> Node:
        excluded = _references(form, "exclude_tokens", form.get("exclude_tokens", list, default=[]))
        self._work.spend(2 * (len(excluded) + len(triggers)))
        return _token([*excluded, *triggers, *within.end_tokens], negated=True)

    def _cap(self, form: Fields, name: str) -> int | None:
        # The format's largest value is how clients say "no limit".
        return None if form.data.get(name) == _LARGEST_TOKEN_ID else form.count(name, self._work.limits)


def _title(begin: str) -> str:
    return f"the tag that begins {begin[:160]!r}"


def _interleave(free: Node, calls: list[tuple[Node, Node]], at_least_one: bool, only_one: bool) -> Node:
    """Free text with calls in it. Each of `calls` is the text that may precede a call, and that call."""
    first = either([call for _, call in calls])
    if at_least_one and only_one:
        return first
    text: Node
    if all(before is free for before, _ in calls):
        text = Seq((free, Repeat(first, 0, 1) if only_one else Repeat(Seq((first, free)))))
    else:
        step = Alt([Seq(call) for call in calls])
        text = Alt((free, step)) if only_one else Seq((Repeat(step), free))
    return Seq((first, text)) if at_least_one else text


def _references(form: Fields, name: str, tokens: list[Any]) -> list[int | str]:
    for token in tokens:
        if not (isinstance(token, str) and token) and not (
            type(token) is int and 0 <= token <= _LARGEST_TOKEN_ID
        ):
            raise form.error("a token is given by its id or its name", name)
    return tokens


def _token_field(tag: Fields, name: str) -> list[int | str]:
    form = tag.child(name)
    form.only("token")
    return _references(form, "token", [form.get("token", int, str)])


def _token(tokens: Sequence[int | str], negated: bool = False) -> Node:
    names = sorted({token for token in tokens if isinstance(token, str)})
    ids = sorted({(token, token) for token in tokens if isinstance(token, int)})
    return Token(names, ids, negated)


_COUNTS = ("at_least_one", "stop_after_first")
_FORMATS: dict[str, tuple[Callable[[FormatBuilder, Fields, _Enclosing], Node], tuple[str, ...]]] = {
    "const_string": (FormatBuilder.const_string, ("value",)),
    "json_schema": (
        FormatBuilder.json_schema,
        ("json_schema", "style", "any_order", "max_whitespace_cnt", "excludes"),
    ),
    "qwen_xml_parameter": (FormatBuilder.json_schema, ("json_schema",)),
    "regex": (FormatBuilder.regex, ("pattern",)),
    "grammar": (FormatBuilder.grammar, ("grammar", "syntax")),
    "any_text": (FormatBuilder.any_text, ("excludes", "max_tokens", "max_chars")),
    "token": (FormatBuilder.token, ("token",)),
    "exclude_token": (FormatBuilder.exclude_token, ("exclude_tokens",)),
    "any_tokens": (FormatBuilder.any_tokens, ("exclude_tokens", "max_tokens")),
    "sequence": (FormatBuilder.sequence, ("elements",)),
    "or": (FormatBuilder.one_of, ("elements",)),
    "optional": (FormatBuilder.repeat, ("content",)),
    "plus": (FormatBuilder.repeat, ("content",)),
    "star": (FormatBuilder.repeat, ("content",)),
    "repeat": (FormatBuilder.repeat, ("content", "min", "max")),
    "tag": (FormatBuilder.tag, ("begin", "content", "end")),
    "tags_with_separator": (FormatBuilder.tags_with_separator, ("tags", "separator", *_COUNTS)),
    "triggered_tags": (FormatBuilder.triggered_tags, ("triggers", "tags", "excludes", *_COUNTS)),
    "token_triggered_tags": (
        FormatBuilder.token_triggered_tags,
        ("trigger_tokens", "tags", "exclude_tokens", *_COUNTS),
    ),
    "dispatch": (FormatBuilder.dispatch, ("rules", "loop", "excludes")),
    "token_dispatch": (FormatBuilder.token_dispatch, ("rules", "loop", "exclude_tokens")),
}
