"""The JSON texts of the objects in a shape."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from maskwright.frontends.json_schema.containers import meet_objects
from maskwright.frontends.json_schema.json_grammar import keys
from maskwright.frontends.json_schema.json_grammar.context import BuildContext
from maskwright.frontends.json_schema.json_grammar.order import ordered_names, takes_extras_anywhere
from maskwright.frontends.json_schema.shapes import Object
from maskwright.frontends.json_schema.terms import FALSE, TRUE
from maskwright.ir.combine import chain, either
from maskwright.ir.nodes import NOTHING, JsonObject, JsonString, Meet, Member, Node, Punctuation, Words


def build_object(builder: BuildContext, shape: Object, level: int) -> Node:
    if shape.implies and (shape.low or shape.high is not None or shape.witnesses):
        cases = _without_counts(builder, shape)
        builder.union_branches.update(cases)
        with builder.any_order():  # The cases require different keys, so they would keep different orders.
            return either([build_object(builder, case, level) for case in cases])
    below = level + builder.layout.step
    ordered = ordered_names(shape, builder.property_order)
    properties, required = shape.properties, shape.required
    disputed = shape.union_order.disputed if shape.union_order else ()
    builder.work.spend(24 + 4 * len(properties))
    has_rules_for_keys = shape.keys is not TRUE or builder.strings.barred
    members = []
    has_gaps = False
    for name in {**ordered, **properties} if ordered else properties:
        value = (builder.unordered_node if name in disputed else builder.node)(properties[name], below)
        if has_rules_for_keys and not keys.is_allowed(builder, shape.keys, name):
            value = NOTHING
        has_gaps |= value is NOTHING
        members.append(Member(name, value, name in required, name in ordered))
    for member in members if has_gaps or builder.doubtful else ():
        if member.value is NOTHING and member.required:
            return NOTHING
        if (member.value is NOTHING or builder.doubtful) and not member.required:
            builder.suspect_keys.append((shape, member.name, member.value))
    if shape.implies:
        _add_implications(builder, shape, members)
    high = shape.high
    if shape.low or high is not None:
        most = builder.work.limits.max_repeat
        high = None if high is None else min(high, most)
        if max(shape.low, len(required)) > (most if high is None else high):
            return NOTHING
    if shape.low or shape.implies or shape.witnesses:
        builder.may_be_empty = True
    marks = builder.layout.marks(level)
    value_of = builder.unordered_node if shape.union_order else builder.node
    extras = [(names, value_of(term, below)) for names, term in keys.regions(builder, shape)]
    is_loose, plain = takes_extras_anywhere(shape), builder.strings.plain
    whole = JsonObject(marks.object, marks.colon, members, extras, shape.low, high, is_loose, plain)
    if shape.low > max(len(required), 1):
        builder.doubtful.append(whole)
    return _with_witness(builder, shape, whole, below) if shape.witnesses else whole


def _without_counts(builder: BuildContext, shape: Object) -> list[Object]:
    """Cases that each have implications or a count of keys, as `JsonObject` cannot have both."""
    if shape.high is not None or shape.witnesses or shape.low > max(1, len(shape.required)):
        return without_implications(builder, shape)
    if shape.required:
        return [replace(shape, low=0)]
    # One key is needed: either the first of those that imply others, or else any.
    cases, properties = [], dict(shape.properties)
    for name in dict(shape.implies):
        cases.append(replace(shape, properties=dict(properties), required=(name,), low=0))
        builder.work.spend(len(properties))
        properties[name] = FALSE
    return [*cases, replace(shape, properties=properties, implies=())]


def without_implications(builder: BuildContext, shape: Object) -> list[Object]:
    """Split a shape by which of the keys that imply others are present."""
    needs: dict[str, list[str]] = {}
    for name, needed in shape.implies:
        needs.setdefault(name, []).append(needed)
    cases = [replace(shape, implies=())]
    for name, names in needs.items():
        present = dict.fromkeys([name, *names], TRUE)
        options = (Object({name: FALSE}), Object(present, present.keys()))
        cases = [
            met for case in cases for option in options for met in meet_objects(builder.algebra, case, option)
        ]
    builder.union_branches.update(cases)
    return cases


def _add_implications(builder: BuildContext, shape: Object, members: list[Member]) -> None:
    index_of = {member.name: index for index, member in enumerate(members)}
    direct: dict[int, list[int]] = {}
    for name, needed in shape.implies:
        direct.setdefault(index_of[name], []).append(index_of[needed])
    for index in direct:
        reached, pending = {index}, [index]
        while pending:
            following = direct.get(pending.pop(), ())
            builder.work.spend(1 + len(following))
            pending += [other for other in following if other not in reached]
            reached.update(following)
        members[index].implies = sorted(reached - {index})


def _with_witness(builder: BuildContext, shape: Object, whole: JsonObject, below: int) -> Node:
    """Objects in which an undeclared key is the witness, which `JsonObject` has no way to demand.

    Two families of them can be written: those whose last key is the only witness, and those with no optional
    member in which every extra key is one.
    """
    witnesses = [(names, builder.node(value, below)) for names, value in keys.witness_regions(builder, shape)]
    builder.has_left_out |= len(shape.witnesses) > 1 or whole.low > 1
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
