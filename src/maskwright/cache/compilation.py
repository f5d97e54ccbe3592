"""One caller's constraint, and its way to the compile that all callers of the same constraint share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from maskwright import _core
from maskwright.cache import deferral
from maskwright.cache.loaded import LoadedGrammar
from maskwright.cache.store import Store, store
from maskwright.compiler import saved
from maskwright.compiler.fingerprint import fingerprint_of
from maskwright.compiler.product import Product
from maskwright.compiler.recipe import Recipe, read, restored_options
from maskwright.errors import GrammarError, LimitError
from maskwright.frontends.kinds import KINDS
from maskwright.limits import Limits, Work


class Compilation:
    """The inside of a `Grammar`. It is compiled, or found in a cache, when it is first needed."""

    # The recipe is not shared with other callers: explanations quote each one's own text.
    __slots__ = ("__weakref__", "_shared", "fingerprint", "is_for_writing", "limits", "parts", "recipe")

    def __init__(
        self, kind: str, source: Any, options: Mapping[str, Any], limits: Limits, *, is_saved: bool = False
    ) -> None:
        self._shared: LoadedGrammar | None = None
        self.limits = limits
        order = None if is_saved else deferral.order_for(kind, source, options, limits)
        if order and (outcome := deferral.outcome_of(order)):
            self.recipe, self.fingerprint, self._shared = outcome.opened()
        else:
            try:
                self.recipe = read(kind, source, options, limits)
                self.fingerprint = fingerprint_of(self.recipe)
            except RecursionError:
                raise LimitError.past("max_nesting", limits.max_nesting) from None
        self.parts: tuple[Compilation, ...] = self.recipe.source if self.recipe.front_end.has_parts else ()
        self.is_for_writing: bool = "for_writing" in self.recipe.options
        if self.parts:
            self.is_for_writing = any(part.is_for_writing for part in self.parts)
        if order and self._shared is None:
            deferral.try_here(order, limits, self.load)

    @property
    def program(self) -> _core.Program:
        return (self._shared or self.load()).program

    @property
    def product(self) -> Product:
        return (self._shared or self.load()).product

    def load(self, work: Work | None = None) -> LoadedGrammar:
        if self._shared is None:
            # A loaded part's fingerprint is only what its file claims, but its key is of its table.
            part_keys = [part.load().key for part in self.parts] if self.parts else []
            try:
                work = work or Work(self.limits)
                self._shared = store().compiled(self.recipe, self.fingerprint, part_keys, work)
            except RecursionError:
                raise LimitError.past("max_nesting", self.limits.max_nesting) from None
        return self._shared

    def to_bytes(self) -> bytes:
        return saved.pack(self.product, recipes=self._listed_recipes())

    @classmethod
    def from_bytes(cls, data: bytes, limits: Limits) -> Compilation:
        header, product = saved.unpack(data)
        root = cls._from_recipes(header.get("recipes"), limits, compile_now=product is None)
        if product is not None:
            root._shared = store().loaded(product, limits)
        return root

    def __del__(self, _store: Callable[[], Store] = store) -> None:
        # Matchers keep their grammar alive, so this is when the cache may be left alone with what they grew.
        # `store` is bound early because a module's globals can go before its objects at exit.
        if self._shared is not None:
            _store().release(self._shared)

    def _listed_recipes(self) -> list[Recipe]:
        """Each recipe once, parts first and this one last. A composed one names its parts by their index."""
        recipes: list[Recipe] = []
        index_of: dict[Compilation, int] = {}
        pending = [self]
        while pending:
            each = pending.pop()
            if each in index_of:
                continue
            recipe = each.recipe._replace(options=each.recipe.saved_options())
            if recipe.front_end.has_parts:
                if missing := [part for part in each.parts if part not in index_of]:
                    pending += [each, *missing]
                    continue
                recipe = recipe._replace(source=[index_of[part] for part in each.parts])
            index_of[each] = len(recipes)
            recipes.append(recipe)
        return recipes

    @classmethod
    def _from_recipes(cls, recipes: Any, limits: Limits, *, compile_now: bool) -> Compilation:
        """The inverse of `_listed_recipes`, for data that cannot be trusted."""
        made: list[Compilation] = []
        work = Work(limits)  # One budget, however many recipes there are.
        try:
            for kind, source, options in recipes:
                if kind not in KINDS or not isinstance(options, dict):
                    raise TypeError
                if KINDS[kind].has_parts:
                    source = tuple(made[index] for index in source)
                made.append(cls(kind, source, restored_options(KINDS[kind], options), limits, is_saved=True))
                if compile_now:
                    made[-1].load(work)
        except GrammarError:
            raise
        except (TypeError, ValueError, IndexError):
            raise saved.damaged("a recipe cannot be read") from None
        if not made:
            raise saved.damaged("it has no recipe")
        return made[-1]


class HasCompilation:
    """The base of `Grammar`. It lets the package reach a grammar's inside without a public attribute."""

    __slots__ = ("_compilation",)
    _compilation: Compilation


def compilation_of(grammar: HasCompilation) -> Compilation:
    return grammar._compilation
