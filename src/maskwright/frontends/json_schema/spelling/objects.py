"""The JSON texts of the objects in a shape."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from maskwright.frontends.json_schema.containers import meet_objects
from maskwright.frontends.json_schema.shapes import Object
from maskwright.frontends.json_schema.spelling import keys
from maskwright.frontends.json_schema.spelling.context import Spelling
from maskwright.frontends.json_schema.spelling.order import ordered_names, takes_extras_anywhere
from maskwright.frontends.json_schema.terms import FALSE, TRUE
from maskwright.ir.combine import chain, either
from maskwright.ir.nodes import NOTHING, JsonObject, JsonString, Meet, Member, Node, Punctuation, Words


def spell_object(speller: Spelling, shape: Object, level: int) -> Node:
    if shape.implies and (shape.low or shape.high is not None or shape.witnesses):
        cases = _without_counts(speller, shape)
        speller.union_branches.update(cases)
        with speller.any_order():  # The cases require different keys, so they would keep different orders.
            return either([spell_object(speller, case, level) for case in cases])
    below = level + speller.layout.step
    ordered = ordered_names(shape, speller.property_order)
    properties, required = shape.properties, shape.required
    disputed = shape.union_order.disputed if shape.union_order else ()
    speller.work.spend(24 + 4 * len(properties))
    members = []
    for name in {**ordered, **properties}:
        value = (speller.unordered_node if name in disputed else speller.node)(properties[name], below)
        members.append(Member(name, value, name in required, name in ordered))
    if shape.keys is not TRUE or speller.strings.barred:
        for member in members:
            if not keys.is_allowed(speller, shape.keys, member.name):
                member.value = NOTHING
    for member in members:
        if member.value is NOTHING and member.required:
            return NOTHING
        if (member.value is NOTHING or speller.doubtful) and not member.required:
            speller.suspect_keys.append((shape, member.name, member.value))
    if shape.implies:
        _add_implications(speller, shape, members)
    high = shape.high
    if shape.low or high is not None:
        most = speller.work.limits.max_repeat
        high = None if high is None else min(high, most)
        if max(shape.low, len(required)) > (most if high is None else high):
            return NOTHING
    if shape.low or shape.implies or shape.witnesses:
        speller.may_be_empty = True
    marks = speller.layout.marks(level)
    value_of = speller.unordered_node if shape.union_order else speller.node
    extras = [(names, value_of(term, below)) for names, term in keys.regions(speller, shape)]
    is_loose, plain = takes_extras_anywhere(shape), speller.strings.plain
    whole = JsonObject(marks.object, marks.colon, members, extras, shape.low, high, is_loose, plain)
    if shape.low > max(len(required), 1):
        speller.doubtful.append(whole)
    return _with_witness(speller, shape, whole, below) if shape.witnesses else whole


def _without_counts(speller: Spelling, shape: Object) -> list[Object]:
    """Cases that each have implications or a count of keys, as `JsonObject` cannot have both."""
    if shape.high is not None or shape.witnesses or shape.low > max(1, len(shape.required)):
        return without_implications(speller, shape)
    if shape.required:
        return [replace(shape, low=0)]
    # One key is needed: either the first of those that imply others, or else any.
    cases, properties = [], dict(shape.properties)
    for name in dict(shape.implies):
        cases.append(replace(shape, properties=dict(properties), required=(name,), low=0))
        speller.work.spend(len(properties))
        properties[name] = FALSE
    return [*cases, replace(shape, properties=properties, implies=())]


def without_implications(speller: Spelling, shape: Object) -> list[Object]:
    """Split a shape by which of the keys that imply others are present."""
    needs: dict[str, list[str]] = {}
    for name, needed in shape.implies:
        needs.setdefault(name, []).append(needed)
    cases = [replace(shape, implies=())]
    for name, names in needs.items():
        present = dict.fromkeys([name, *names], TRUE)
        options = (Object({name: FALSE}), Object(present, present.keys()))
        cases = [
            met for case in cases for option in options for met in meet_objects(speller.algebra, case, option)
        ]
    speller.union_branches.update(cases)
    return cases


def _add_implications(speller: Spelling, shape: Object, members: list[Member]) -> None:
    index_of = {member.name: index for index, member in enumerate(members)}
    direct: dict[int, list[int]] = {}
    for name, needed in shape.implies:
        direct.setdefault(index_of[name], []).append(index_of[needed])
    for index in direct:
        reached, pending = {index}, [index]
        while pending:
            following = direct.get(pending.pop(), ())
            speller.work.spend(1 + len(following))
            pending += [other for other in following if other not in reached]
            reached.update(following)
        members[index].implies = sorted(reached - {index})


def _with_witness(speller: Spelling, shape: Object, whole: JsonObject, below: int) -> Node:
    """Objects in which an undeclared key is the witness, which `JsonObject` has no way to demand.

    Two families of them can be written: those whose last key is the only witness, and those with no optional
    member in which every extra key is one.
    """
    witnesses = [(names, speller.node(value, below)) for names, value in keys.witness_regions(speller, shape)]
    speller.has_left_out |= len(shape.witnesses) > 1 or whole.low > 1
    if not witnesses or whole.high == 0:
        return NOTHING
    marks, taken = whole.punctuation, [names for names, _ in witnesses]
    head = replace(
        whole,
        punctuation=Punctuation(marks.open, marks.open, marks.separator, marks.separator),
        extras=[(Meet([names], taken), value) for names, value in whole.extras],
        low=max(whole.low - 1, 0),
        high=None if whole.high is None else whole.high - 1,
    )
    last = either(
        chain(_key(names, shape.properties, whole.plain), whole.colon, value) for names, value in witnesses
    )
    options = (
        [chain(head, last, marks.close)] if head.high is None or head.high >= len(shape.required) else []
    )
    least = max(whole.low, len(shape.required) + 2)
    if whole.high is None or least <= whole.high:
        members = [member if member.required else replace(member, value=NOTHING) for member in whole.members]
        options.append(replace(whole, members=members, extras=witnesses, low=least))
    return either(options)


def _key(names: Node, declared: Collection[str], plain: bool) -> Node:
    return JsonString(Meet([names], [Words(tuple(declared))]), plain)
