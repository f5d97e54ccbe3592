"""Splits an object's undeclared keys into disjoint regular sets, each with the term for its values."""

from __future__ import annotations

from itertools import islice

from maskwright.frontends.json_schema.json_grammar.context import BuildContext
from maskwright.frontends.json_schema.patterns import Pattern, load_counted
from maskwright.frontends.json_schema.scalars import has_string
from maskwright.frontends.json_schema.shapes import KeyRule, Object, String
from maskwright.frontends.json_schema.terms import FALSE, TRUE, Term
from maskwright.ir.combine import either
from maskwright.ir.nodes import NOTHING, Meet, Node, Words

MAX_OVERLAPS = 64
"""Past this many sets, keys that match yet more patterns at once are left out."""
_CLOSED = (KeyRule(FALSE),)


def is_allowed(builder: BuildContext, keys: Term, name: str) -> bool:
    """Whether a declared name surely meets `propertyNames`."""
    if keys is TRUE:
        return builder.strings.permits(name)
    strings = [shape for shape in builder.algebra.form(keys) if isinstance(shape, String)]
    builder.work.spend(2 * len(strings))
    return builder.strings.permits(name) and any(has_string(shape, name, surely=True) for shape in strings)


def regions(builder: BuildContext, shape: Object) -> list[tuple[Node, Term]]:
    """Each set of undeclared keys, with the term of its values. A set may still hold declared names."""
    rules = _with_closure(builder, shape)
    if not rules or (len(rules) == 1 and rules[0].pattern is None and not rules[0].unless):
        value = rules[0].value if rules else TRUE
        if value is FALSE or shape.keys is TRUE:
            return [] if value is FALSE else [(builder.strings.any_text, value)]
    return _split(builder, rules, shape.keys, [])


def witness_regions(builder: BuildContext, shape: Object) -> list[tuple[Node, Term]]:
    """The undeclared keys that are a witness for all of the shape's `witnesses` at once."""
    rules = list(_with_closure(builder, shape))
    for rule, _, _ in shape.witnesses:
        rules.append(KeyRule(rule.value))
        rules += [KeyRule(FALSE, pattern) for pattern in rule.unless]
        if rule.pattern is not None:
            rules.append(KeyRule(FALSE, None, (rule.pattern,)))
    keys = builder.algebra.terms.all_of([shape.keys, *[witness.key for witness in shape.witnesses]])
    barred = sorted({name for witness in shape.witnesses for name in witness.other_than})
    return _split(builder, tuple(rules), keys, [Words(barred)] if barred else [])


def is_open(builder: BuildContext, shape: Object) -> bool:
    """Whether it may take undeclared keys."""
    rules = _with_closure(builder, shape)
    return not any(rule.value is FALSE and rule.pattern is None and not rule.unless for rule in rules)


def _with_closure(builder: BuildContext, shape: Object) -> tuple[KeyRule, ...]:
    """With `extra_keys=False`, an object that lists its keys and says nothing of others has no others."""
    rules = shape.rules
    if builder.options["extra_keys"]:
        return rules
    if not rules:
        # An empty `properties` is how many SDKs write "any object". For a whole tool, it means no arguments.
        is_tool = builder.options["is_call"] and shape in builder.algebra.form(builder.algebra.reader.root)
        if not (shape.orders if is_tool else any(shape.orders)):
            return rules
        return rules if shape.low and _needs_other_keys(shape) else _CLOSED
    if any(rule.pattern is None for rule in rules):
        return rules
    return (*rules, KeyRule(FALSE, None, tuple(rule.pattern for rule in rules if rule.pattern)))


def _needs_other_keys(shape: Object) -> bool:
    """Closing such an object, which has no patterns for keys, would leave nothing to write."""
    return shape.low > sum(value is not FALSE for value in shape.properties.values())


def _split(
    builder: BuildContext, rules: tuple[KeyRule, ...], keys: Term, barred: list[Node]
) -> list[tuple[Node, Term]]:
    wanted: list[Node] = []
    if keys is not TRUE:
        form = builder.algebra.form(keys)
        wanted = [either(builder.strings.text(shape) for shape in form if isinstance(shape, String))]
        if wanted[0] is NOTHING:
            return []
    patterns = list(dict.fromkeys(p for rule in rules for p in (rule.pattern, *rule.unless) if p is not None))
    found = []
    for inside in _overlaps(builder, patterns):
        builder.work.spend(4 + len(rules) + len(patterns))
        value = builder.algebra.terms.all_of(rule.value for rule in rules if _applies(rule, inside))
        if value is not FALSE:
            outside = [p.inner for p in patterns if p not in inside and (not inside or inside[0].may_meet(p))]
            names = builder.strings.limited(
                [*wanted, *[pattern.inner for pattern in inside]], outside + barred
            )
            found.append((names, value))
    return found


def _applies(rule: KeyRule, inside: tuple[Pattern, ...]) -> bool:
    return (rule.pattern is None or rule.pattern in inside) and not any(p in inside for p in rule.unless)


def _overlaps(builder: BuildContext, patterns: list[Pattern]) -> list[tuple[Pattern, ...]]:
    """The sets of patterns that one key can match at once, smallest first."""
    found: list[tuple[Pattern, ...]] = [(), *[(pattern,) for pattern in patterns]]
    rank = {pattern: index for index, pattern in enumerate(patterns)}
    for inside in islice(found, 1, None):
        later = patterns[rank[inside[-1]] + 1 :]
        builder.work.spend(len(later))
        later = [pattern for pattern in later if inside[-1].may_meet(pattern)]
        if len(later) > 2:
            any_later = Meet([*[pattern.inner for pattern in inside], either(p.inner for p in later)])
            later = [] if load_counted(any_later, builder.work).is_empty else later
        for pattern in later:
            if len(found) > MAX_OVERLAPS + len(patterns):
                return found
            if len(patterns) == 2 or not builder.algebra.reader.patterns.is_empty((*inside, pattern)):
                found.append((*inside, pattern))
    return found
