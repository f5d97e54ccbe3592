"""Builds the grammar of an array, as an automaton over the position and the counts of `contains`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations, takewhile

from maskwright.frontends.json_schema.json_grammar.context import BuildContext
from maskwright.frontends.json_schema.json_grammar.distinct import build_distinct
from maskwright.frontends.json_schema.shapes import Array, Atom, Count, Number, Shape, String, lower_limit
from maskwright.frontends.json_schema.terms import FALSE, Leaf, Term
from maskwright.ir.combine import chain, either, repeat
from maskwright.ir.nodes import NOTHING, Node, Punctuation

# With `contains` or a tuple, `uniqueItems` over at most this many values is enforced by counting each value.
# That is exact, and takes 2 ** n states.
_MAX_COUNTED_VALUES = 10
MAX_COUNTED_LENGTH = 256
"""With `maxItems`, each position is a state. So `contains` must be met within this many extra items."""

_State = tuple[int, tuple[int, ...]]


def build_array(builder: BuildContext, shape: Array, level: int, marks: Punctuation | None = None) -> Node:
    """`marks`, if given, replace the layout's brackets and commas."""
    marks = marks or builder.layout.marks(level).array
    if shape.counts:
        shape = _without_idle_counts(builder, shape)
    most, cap = builder.work.limits.max_repeat, builder.options["max_items"]
    if cap is not None:
        needed = max(shape.low, len(shape.prefix) + sum(count.low for count in shape.counts))
        shape = replace(shape, high=lower_limit(shape.high, max(cap, needed)))
    if shape.high is not None and shape.high > most:
        shape = replace(shape, high=most)
    if shape.low > (most if shape.high is None else shape.high):
        return NOTHING
    build = _distinct if shape.unique and not _is_always_distinct(builder, shape) else _automaton
    if not shape.counts:
        return build(builder, shape, level, marks)
    # An item is read both as one that `contains` counts and as one that it does not, like a union.
    with builder.any_order():
        return build(builder, shape, level, marks)


def _distinct(builder: BuildContext, shape: Array, level: int, marks: Punctuation) -> Node:
    is_list = len(set(_items(shape))) == 1
    is_negated = all(count.is_negation for count in shape.counts)
    if not (is_list and is_negated) and (once := _at_most_once(builder, shape)) is not None:
        return _automaton(builder, replace(shape, counts=(*shape.counts, *once)), level, marks)
    if not is_list:
        return _distinct_tuple(builder, shape, level, marks)
    single = _automaton(builder, replace(shape, high=1), level, marks) if shape.low <= 1 else NOTHING
    # A negated `items` needs one item that fails it. Here every item must fail it, since several such counts
    # could overlap.
    item = builder.algebra.terms.all_of([shape.item(0), *[n.term for n in shape.counts if n.is_negation]])
    counts = tuple(count for count in shape.counts if not count.is_negation)
    return build_distinct(builder, replace(shape, prefix=(), rest=item, counts=counts), level, marks, single)


def _distinct_tuple(builder: BuildContext, shape: Array, level: int, marks: Punctuation) -> Node:
    """Builds the first item, and then the others as an array that opens with a comma and not a bracket."""
    algebra, terms, below = builder.algebra, builder.algebra.terms, level + builder.layout.step
    assert shape.unique is not None
    builder.work.spend(100)
    onward = Punctuation(marks.close, marks.separator, marks.separator, marks.close)
    first, *later = _items(shape)

    def after(taken: int, term: Term, unlike: Term) -> Node:
        """The rest of the array after `taken` items in `term`. No item of the rest is in `unlike`."""
        counts = _counts_after(builder, shape, taken, term)
        if counts is None:
            return NOTHING
        *prefix, rest = (
            terms.both(item, terms.negate(unlike)) for item in (*shape.prefix[taken:], shape.rest)
        )
        high = None if shape.high is None else shape.high - taken
        left = Array(tuple(prefix), rest, max(shape.low - taken, 0), high, counts, shape.unique)
        return build_array(builder, left, level, onward)

    def starting_with(term: Term, unlike: Term) -> Node:
        item = builder.node(term, below)
        return NOTHING if item is NOTHING else chain(marks.open, item, after(1, term, unlike))

    options = [NOTHING if shape.low or any(count.low for count in shape.counts) else marks.empty]
    rivals = [item for item in dict.fromkeys(later) if not algebra.are_disjoint(first, item)]
    any_rival = terms.some_of(rivals, shape.unique)
    shared = terms.both(first, any_rival)
    options.append(starting_with(terms.both(first, terms.negate(any_rival)), FALSE))
    values = _few_values(builder, [shared])
    if values is not None:
        return either([*options, *[starting_with(terms.both(shared, value), value) for value in values]])

    # The first item shares too many values with later positions to list them. So two families of arrays are
    # offered: no later item takes a shared value, or the leading positions take only shared values.
    builder.has_left_out = True
    options.append(starting_with(shared, shared))
    run = [first, *takewhile(rivals.__contains__, later)]
    common = Array((), terms.all_of(run), max(shape.low, 1), shape.high, shape.counts, shape.unique)
    if len(run) > len(later):
        options.append(build_array(builder, common, level, marks))
    elif len(run) > 1:
        size = min(len(run), len(shape.prefix))
        options.append(build_array(builder, replace(common, high=size), level, marks))
        if (rest := after(size, common.rest, common.rest)) is not NOTHING:
            exactly = replace(common, low=size, high=size, counts=())
            options.append(build_array(builder, exactly, level, replace(marks, close=rest)))
    return either(options)


def _counts_after(builder: BuildContext, shape: Array, taken: int, term: Term) -> tuple[Count, ...] | None:
    """What is left of the counts after `taken` items in `term`, or `None` if those may overrun one."""
    algebra, counts = builder.algebra, []
    for count in shape.counts:
        seen = max(taken - count.start, 0)
        surely = seen if algebra.are_disjoint(term, algebra.terms.negate(count.term)) else 0
        possibly = 0 if algebra.are_disjoint(term, count.term) else seen
        if count.high is not None and possibly > count.high:
            return None
        high = None if count.high is None else count.high - possibly
        if count.low > surely or high is not None:
            low, start = max(count.low - surely, 0), max(count.start - taken, 0)
            counts.append(count._replace(low=low, high=high, start=start))
    return tuple(counts)


def _items(shape: Array) -> list[Term]:
    """The term of each position. `shape.rest` is listed twice if two items can have it."""
    items = [*shape.prefix, shape.rest, shape.rest]
    return items[: shape.high]


def _is_always_distinct(builder: BuildContext, shape: Array) -> bool:
    return all(builder.algebra.are_disjoint(*pair) for pair in combinations(_items(shape), 2))


def _at_most_once(builder: BuildContext, shape: Array) -> list[Count] | None:
    """A count for each value that two items could share, or `None` if there are too many."""
    pairs = combinations(_items(shape), 2)
    values = _few_values(builder, (builder.algebra.terms.both(*pair) for pair in pairs))
    return None if values is None else [Count(value, 0, 1) for value in values]


def _few_values(builder: BuildContext, terms: Iterable[Term]) -> list[Term] | None:
    """A term for each value of these, if they are a few scalars."""
    values: dict[object, Shape] = {}
    for term in terms:
        for item in builder.algebra.form(term):
            builder.work.spend(4)
            if isinstance(item, Atom):
                values[item] = item
            elif isinstance(item, String) and item.values is not None:
                values.update({value: String(values=(value,)) for value in item.values})
            elif isinstance(item, Number) and item.values is not None:
                values.update({value: Number(values=(value,)) for value in item.values})
            else:
                return None
            if len(values) > _MAX_COUNTED_VALUES:
                return None
    return [Leaf((value,)) for value in values.values()]


def _without_idle_counts(builder: BuildContext, shape: Array) -> Array:
    """Turn a `contains` that every item fits into a bound on the length. Drop one that has no effect."""
    algebra, low, high, counts = builder.algebra, shape.low, shape.high, []
    for count in shape.counts:
        items = (*shape.prefix[count.start :], shape.rest)
        if all(algebra.are_disjoint(item, algebra.terms.negate(count.term)) for item in items):
            low = max(low, count.start + count.low if count.low else 0)
            high = lower_limit(high, None if count.high is None else count.start + count.high)
        elif count.low or (
            count.high is not None and not all(algebra.are_disjoint(i, count.term) for i in items)
        ):
            most = None if count.high is None else min(count.high, count.low + MAX_COUNTED_LENGTH)
            counts.append(count._replace(high=most))
    return replace(shape, low=low, high=high, counts=tuple(counts))


def _automaton(builder: BuildContext, shape: Array, level: int, marks: Punctuation) -> Node:
    below = level + builder.layout.step
    if not shape.prefix and not shape.counts:
        item = builder.node(shape.rest, below) if shape.high != 0 else NOTHING
        key = (item, shape.low, shape.high, marks)
        if key not in builder.lists:
            filled = NOTHING if item is NOTHING else chain(marks.open, item, *_tail(marks, shape, 1, item))
            builder.lists[key] = filled if shape.low else either([marks.empty, filled])
        return builder.lists[key]

    # Past this position the length no longer matters, so such states are merged.
    horizon = max(1, len(shape.prefix), shape.low, shape.high or 0, *[count.start for count in shape.counts])
    last = shape.high
    if last is not None:
        needed = max(shape.low, len(shape.prefix), sum(count.low for count in shape.counts))
        last = min(last, needed + MAX_COUNTED_LENGTH)
    start: _State = (0, (0,) * len(shape.counts))
    moves: dict[_State, list[tuple[Node, _State]]] = {}
    pending = [start]
    while pending:
        state = pending.pop()
        if state not in moves:
            builder.work.spend(40)
            moves[state] = []
            if state[0] != last and not _is_settled(shape, state):
                for term, counted in _choices(builder, shape, state):
                    moves[state].append((builder.node(term, below), (min(state[0] + 1, horizon), counted)))
            pending += [target for item, target in moves[state] if item is not NOTHING]

    nodes: dict[_State, Node] = {}
    for state in sorted(moves, reverse=True):
        position, counted = state
        if _is_settled(shape, state):
            item = builder.node(shape.rest, below) if position != shape.high else NOTHING
            nodes[state] = chain(*_tail(marks, shape, position, item))
            continue
        lead, end = (marks.separator, marks.close) if position else (marks.open, marks.empty)
        is_enough = all(seen >= count.low for seen, count in zip(counted, shape.counts, strict=True))
        staying = either(item for item, target in moves[state] if target == state)
        onward = either(
            chain(item, nodes[target])
            for item, target in moves[state]
            if target != state and item is not NOTHING
        )
        ending = end if is_enough and position >= shape.low else NOTHING
        nodes[state] = chain(repeat(chain(lead, staying)), either([ending, chain(lead, onward)]))
    return nodes[start]


def _tail(marks: Punctuation, shape: Array, position: int, item: Node) -> tuple[Node, Node]:
    most = None if shape.high is None else shape.high - position
    return repeat(chain(marks.separator, item), max(shape.low - position, 0), most), marks.close


def _is_settled(shape: Array, state: _State) -> bool:
    """Whether all further items are alike and count for nothing."""
    position, counted = state
    return position >= max(1, len(shape.prefix)) and all(
        count.high is None and seen >= count.low for seen, count in zip(counted, shape.counts, strict=True)
    )


def _choices(builder: BuildContext, shape: Array, state: _State) -> list[tuple[Term, tuple[int, ...]]]:
    """The kinds of item that may come next, each with the counts after it."""
    position, counted = state
    choices: list[tuple[Term, tuple[int, ...]]] = [(shape.item(position), ())]
    for seen, count in zip(counted, shape.counts, strict=True):
        builder.work.spend(12 * len(choices))
        choices = [
            (narrowed, (*after, now))
            for term, after in choices
            for narrowed, now in _split(builder, term, count, seen, position)
            if not builder.algebra.is_empty(narrowed)
        ]
    return choices


def _split(
    builder: BuildContext, term: Term, count: Count, seen: int, position: int
) -> Iterator[tuple[Term, int]]:
    terms = builder.algebra.terms
    if position < count.start or (count.high is None and seen >= count.low):
        yield term, seen
        return
    if count.high is None or seen < count.high:
        yield terms.both(term, count.term), seen + 1
    # With no upper limit, an item that could have counted may as well be left uncounted.
    yield (term if count.high is None else terms.both(term, terms.negate(count.term))), seen
