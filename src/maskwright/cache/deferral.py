"""Keeps large compiles out of a server's process, whichever code asks for them.

Within `deferring`, a constraint is compiled here only if its source is short and a brief trial finishes it.
Any other raises `Deferred`. The caller then has a worker process carry out the `Order`, and runs the same
code again with the `Outcome`. Outcomes are cached by the exact source, so an error is shared as well as a
grammar, and a long source is never read here.
"""

from __future__ import annotations

import copy
import io
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import sha256
from typing import Any, NamedTuple

from maskwright.cache.loaded import LoadedGrammar, held_bytes
from maskwright.cache.store import store
from maskwright.compiler.product import Product
from maskwright.compiler.recipe import Recipe
from maskwright.frontends.kinds import KINDS
from maskwright.limits import Limits, Overrun, Trial, Work

# Either takes about 5 ms, and 97 in 100 real schemas are within both.
SMALL_BYTES = 32 * 1024
SMALL_STEPS = 10_000

_BOOKKEEPING_BYTES = 512


class Order(NamedTuple):
    """A compile, as another process can be asked for it."""

    key: str
    arguments: bytes
    """The kind, the source, the options and the limits, pickled."""


class Deferred(BaseException):
    """A compile is too large for this process. It is no `Exception`, so that it passes every handler."""

    def __init__(self, order: Order) -> None:
        super().__init__()
        self.order = order


class Compiled(NamedTuple):
    recipe: bytes
    """Pickled, which takes a fraction of the memory."""
    fingerprint: str
    key: str
    product: Product
    limits: Limits

    def opened(self) -> tuple[Recipe, str, LoadedGrammar]:
        return pickle.loads(self.recipe), self.fingerprint, self.loaded()

    def loaded(self) -> LoadedGrammar:
        return store().adopted(self.key, self.product, self.limits)

    def weigh(self) -> int:
        return len(self.recipe) + held_bytes(self.product)


class Failed(NamedTuple):
    error: Exception

    def opened(self) -> tuple[Recipe, str, LoadedGrammar]:
        raise copy.copy(self.error)

    def weigh(self) -> int:
        return _BOOKKEEPING_BYTES + len(pickle.dumps(self.error))


Outcome = Compiled | Failed


class _TooLong:
    """Stands in the cache for a short source whose trial has overrun, so that it is not tried again."""

    def weigh(self) -> int:
        return _BOOKKEEPING_BYTES


_outcomes: ContextVar[Mapping[str, Outcome] | None] = ContextVar("maskwright_outcomes", default=None)


@contextmanager
def deferring(outcomes: Mapping[str, Outcome]) -> Iterator[None]:
    """`outcomes` are those of the caller's earlier orders, by their keys. The cache may drop them."""
    token = _outcomes.set(outcomes)
    try:
        yield
    finally:
        _outcomes.reset(token)


def order_for(kind: str, source: Any, options: Mapping[str, Any], limits: Limits) -> Order | None:
    """`None` for a compile that stays here, such as composing grammars, which only copies their tables."""
    if _outcomes.get() is None or (kind in KINDS and KINDS[kind].has_parts):
        return None
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.fast = True  # Otherwise the bytes would depend on which equal strings are one object.
    try:
        pickler.dump((kind, source, options, limits))
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError):
        return None  # It is nested too deeply or is not plain data, and reading it will say where.
    arguments = buffer.getvalue()
    return Order("order " + sha256(arguments).hexdigest(), arguments)


def outcome_of(order: Order) -> Outcome | None:
    """`None` if it is worth a trial. Raises `Deferred`."""
    known = (_outcomes.get() or {}).get(order.key) or store().memory.find(order.key)
    if isinstance(known, Outcome):
        return known
    if known is not None or len(order.arguments) > SMALL_BYTES:
        raise Deferred(order)
    return None


def try_here(order: Order, limits: Limits, compile_with: Callable[[Work], object]) -> None:
    """Raises `Deferred` if that takes too long."""
    try:
        with Trial(limits, SMALL_STEPS) as trial:
            compile_with(trial)
    except Overrun:
        store().memory.get(order.key, _TooLong)
        raise Deferred(order) from None


def remember(order: Order, outcome: Outcome) -> None:
    """Cache it, and hand its table to the core."""
    if isinstance(outcome, Compiled):
        outcome.loaded()
    store().memory.put(order.key, outcome)
