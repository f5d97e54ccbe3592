"""A slow, plain twin of the core. It keeps every possible stack of tasks, and only stacks that can finish."""

import re
from dataclasses import dataclass, replace
from functools import cache

from maskwright.ir import nodes
from tests.reference import regular
from tests.reference.encodings import JSON, PLAIN_JSON, UTF8, encodings, folded, least_characters

NEEDS_A_BYTE = "needs a byte"
QUOTE = nodes.literal('"')


@dataclass(frozen=True)
class Text:
    term: tuple
    encoding: str = UTF8
    begun: bytes = b""
    key: str | None = None
    """The characters so far, if a `KeyEnd` needs them."""


@dataclass(frozen=True)
class Again:
    node: nodes.Repeat
    count: int


@dataclass(frozen=True)
class Entries:
    """After the entries with these keys: members' indices, and (region, text) for the others."""

    node: nodes.Node
    keys: tuple


@dataclass(frozen=True)
class KeyEnd:
    entries: Entries
    region: int
    key: str = ""


def members_of(node):
    return node.members if isinstance(node, nodes.JsonObject) else ()


def regions_of(node):
    """Each is (keys, encoding, the nodes that follow such a key)."""
    encoding = PLAIN_JSON if node.plain else JSON
    if isinstance(node, nodes.JsonObject):
        return [(keys, UTF8 if node.bare else encoding, (node.colon, value)) for keys, value in node.extras]
    kinds = [node, *node.quotas]
    return [region for kind in kinds for region in ((kind.strings, encoding, ()), (kind.others, UTF8, ()))]


def quotas_of(node, keys):
    """Each quota, with how many of the keys are its own."""
    quotas = node.quotas if isinstance(node, nodes.DistinctArray) else ()
    return [(quota, sum(region // 2 == i for region, _ in keys)) for i, quota in enumerate(quotas, 1)]


def variants_of(node, region, key):
    """The texts that are the same key. Test grammars space their items with one blank, outside strings."""
    if (
        isinstance(node, nodes.JsonObject)
        or region % 2 == 0
        or [node, *node.quotas][region // 2].compact is None
    ):
        return regular.word(key)
    gap = nodes.Repeat(nodes.literal(" "), 0, 1)
    parts = re.findall(r'"(?:[^"\\]|\\.)*"|\S', key)
    return regular.from_node(nodes.Seq([node for part in parts for node in (nodes.literal(part), gap)]))


@cache
def free_keys(entries, region):
    taken = [key[1] for key in entries.keys if isinstance(key, tuple) and key[0] == region]
    taken += [member.name for member in members_of(entries.node)]
    unwanted = [variants_of(entries.node, region, key) for key in taken]
    return regular.meet([regular.from_node(regions_of(entries.node)[region][0])], unwanted)


def is_in_order(node, keys):
    members = members_of(node)
    ranks = [key for key in keys if isinstance(key, int) and members[key].ordered]
    if members and not node.extras_anywhere:
        ranks = [
            len(members) if isinstance(k, tuple) else k for k in keys if isinstance(k, tuple) or k in ranks
        ]
    if any(quota.high is not None and count > quota.high for quota, count in quotas_of(node, keys)):
        return False
    return ranks == sorted(ranks) and (node.high is None or len(keys) <= node.high)


def is_whole(node, keys):
    members = list(enumerate(members_of(node)))
    needed = [i for i, member in members if member.required]
    needed += [other for i, member in members if i in keys for other in member.implies]
    is_enough = all(count >= quota.low for quota, count in quotas_of(node, keys))
    return is_enough and len(keys) >= node.low and all(i in keys for i in needed)


def may_help(node, keys, region):
    """Whether one more key from the region can bring the collection nearer to being whole."""
    quota, count = [(None, 0), *quotas_of(node, keys)][region // 2 if quotas_of(node, keys) else 0]
    return len(keys) < node.low or (quota is not None and count < quota.low)


class Recogniser:
    """A state is a set of stacks, each a tuple of tasks with the next one first."""

    def __init__(self, root):
        # For each node, which of "a text that is empty" and "one that is not" it has.
        self.kinds = {}
        pending = [root]
        for node in pending:
            if node not in self.kinds:
                self.kinds[node] = set()
                pending.extend(nodes.children(node))
        while (better := {node: self._kinds_of(node) for node in self.kinds}) != self.kinds:
            self.kinds = better
        self.kinds[QUOTE] = {False}
        self.can_finish = cache(self.can_finish)
        self.step = cache(self.step)
        self.start = self._expand([(root,)])

    def _kinds_of(self, node):
        below = [self.kinds[child] for child in nodes.children(node)]
        match node:
            case nodes.Chars() | nodes.Words() | nodes.Substrings() | nodes.Meet():
                term = regular.from_node(node)
                solid = regular.example(regular.meet([term], [regular.EMPTY])) is not None
                return {kind for kind, has in ((True, regular.nullable(term)), (False, solid)) if has}
            case nodes.Seq():
                if not all(below):
                    return set()
                return ({True} if all(True in k for k in below) else set()) | (set().union(*below) - {True})
            case nodes.Repeat():
                return (below[0] if node.high != 0 else set()) | ({True} if node.low == 0 else set())
            case nodes.NonEmpty():
                return below[0] - {True}
            case nodes.JsonString():
                return {False} if below[0] else set()
            case nodes.JsonObject() | nodes.DistinctArray():
                return {False} if self.can_finish(Entries(node, ())) else set()
        return set().union(*below)

    def _next_keys(self, entries):
        """One free key stands for all of its region."""
        for i, member in enumerate(members_of(entries.node)):
            if i not in entries.keys and self.kinds[member.value]:
                yield i
        for region, (_, _, after) in enumerate(regions_of(entries.node)):
            key = regular.example(free_keys(entries, region))
            if key is not None and all(self.kinds[node] for node in after):
                yield (region, key)

    def can_finish(self, entries):
        node, keys = entries.node, entries.keys
        if not is_in_order(node, keys):
            return False
        return is_whole(node, keys) or any(
            self.can_finish(Entries(node, (*keys, key)))
            for key in self._next_keys(entries)
            if isinstance(key, int) or may_help(node, keys, key[0])
        )

    def _entries(self, entries):
        node, keys, marks = entries.node, entries.keys, entries.node.punctuation
        if is_whole(node, keys):
            yield (marks.close if keys else marks.empty,)
        mark = marks.separator if keys else marks.open
        for key in self._next_keys(entries):
            after = Entries(node, (*keys, key))
            if not self.can_finish(after):
                continue
            if isinstance(key, int):
                member = node.members[key]
                name = Text(regular.word(member.name), UTF8 if node.bare else PLAIN_JSON)
                written = (name,) if node.bare else (QUOTE, name, QUOTE)
                yield (mark, *written, node.colon, member.value, after)
            else:
                encoding = regions_of(node)[key[0]][1]
                text = Text(free_keys(entries, key[0]), encoding, key="")
                yield (mark, *([QUOTE] if encoding != UTF8 else []), text, KeyEnd(entries, key[0]))

    def _replacements(self, task):
        """Each way to replace a task by simpler ones."""
        match task:
            case nodes.Chars() | nodes.Words() | nodes.Substrings() | nodes.Meet():
                return [(Text(regular.from_node(task)),)]
            case nodes.Seq():
                return [tuple(task.items)]
            case nodes.NonEmpty():
                return [(task.body, NEEDS_A_BYTE)]
            case nodes.Repeat():
                return [(Again(task, 0),)]
            case Again(node, count):
                done = [()] if count >= node.low or True in self.kinds[node.body] else []
                after = Again(node, min(count + 1, node.low) if node.high is None else count + 1)
                return done + ([(node.body, NEEDS_A_BYTE, after)] if count != node.high else [])
            case nodes.JsonString():
                return [
                    (QUOTE, Text(regular.from_node(task.value), PLAIN_JSON if task.plain else JSON), QUOTE)
                ]
            case nodes.JsonObject() | nodes.DistinctArray():
                return [(Entries(task, ()),)]
            case Entries():
                return self._entries(task)
            case KeyEnd(entries, region, key):
                _, encoding, after = regions_of(entries.node)[region]
                longer = Entries(entries.node, (*entries.keys, (region, key)))
                return [(*([QUOTE] if encoding != UTF8 else []), *after, longer)]
        return [] if task == NEEDS_A_BYTE else [(child,) for child in nodes.children(task)]

    def _expand(self, stacks):
        seen, pending = set(), list(stacks)
        for stack in pending:
            if stack in seen or not all(self.kinds[task] for task in stack if isinstance(task, nodes.Node)):
                continue
            seen.add(stack)
            top, rest = stack[:1], stack[1:]
            if top and not isinstance(top[0], Text):
                pending.extend(tasks + rest for tasks in self._replacements(top[0]))
            elif top and not top[0].begun and regular.nullable(top[0].term):
                pending.append(rest if top[0].key is None else (replace(rest[0], key=top[0].key), *rest[1:]))
        return frozenset(stack for stack in seen if not stack or isinstance(stack[0], Text))

    def step(self, state, byte):
        """The empty set if the byte is refused."""
        return self._expand(
            (text, *(task for task in stack[1:] if task != NEEDS_A_BYTE))
            for stack in state
            if stack
            for text in _advanced(stack[0], byte)
        )

    def after(self, state, data):
        for byte in data:
            state = self.step(state, byte) if state else state
        return state

    @staticmethod
    def is_complete(state):
        return () in state


@cache
def _advanced(text, byte):
    begun = folded(text.begun + bytes([byte]))
    found = set()
    for c in regular.boundaries(text.term) | least_characters(begun):
        for written in encodings(c, text.encoding):
            if not written.startswith(begun) or regular.example(regular.derive(text.term, c)) is None:
                continue
            key = None if text.key is None else text.key + chr(c)
            whole = Text(regular.derive(text.term, c), text.encoding, b"", key)
            found.add(whole if written == begun else replace(text, begun=begun))
    return found
