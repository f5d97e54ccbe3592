"""Walks over graphs of any depth, without recursion."""

from __future__ import annotations

from collections.abc import Callable, Container, Generator, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from maskwright.limits import Work

T = TypeVar("T")

Call = Generator[Any, Any, T]
"""A recursive function's call: it yields each call that it makes, and is sent the result."""


def run(call: Call[T]) -> T:
    callers: list[Call[Any]] = []
    result: Any = None
    while True:
        try:
            callee = call.send(result)
        except StopIteration as stop:
            if not callers:
                return stop.value  # type: ignore[no-any-return]
            call, result = callers.pop(), stop.value
        else:
            callers.append(call)
            call, result = callee, None


def with_children(
    start: T, below: Callable[[T], Sequence[T]], work: Work, done: Container[T] = ()
) -> Iterable[tuple[T, Sequence[T]]]:
    """As `postorder`, and with each vertex those below it."""
    return _walk(start, below, work, done).items()


def postorder(start: T, below: Callable[[T], Sequence[T]], work: Work, done: Container[T] = ()) -> list[T]:
    """The vertices of an acyclic graph that are not `done`, each once and after all those below it."""
    return list(_walk(start, below, work, done))


def _walk(
    start: T, below: Callable[[T], Sequence[T]], work: Work, done: Container[T]
) -> dict[T, Sequence[T]]:
    order: dict[T, Sequence[T]] = {}
    if start in done:
        return order
    seen = {start}
    stack = [(start, targets := below(start), iter(targets))]
    edges = 0
    while stack:
        for vertex in stack[-1][2]:
            if vertex not in seen and vertex not in done:
                seen.add(vertex)
                if targets := below(vertex):
                    stack.append((vertex, targets, iter(targets)))
                    break
                order[vertex] = targets
        else:
            vertex, targets, _ = stack.pop()
            order[vertex] = targets
            edges += len(targets)
    work.spend(1 + len(order) + edges // 2)
    return order


def components(starts: Iterable[T], below: Callable[[T], Iterable[T]]) -> list[list[T]]:
    """The strongly connected components, each after all those below it (the path-based algorithm)."""
    found: list[list[T]] = []
    position: dict[T, int] = {}
    path: list[T] = []
    boundaries: list[int] = []
    stack: list[tuple[int, Iterator[T]]] = [(-1, iter(starts))]
    while stack:
        for vertex in stack[-1][1]:
            if vertex not in position:
                position[vertex] = len(path)
                boundaries.append(len(path))
                stack.append((len(path), iter(below(vertex))))
                path.append(vertex)
                break
            while 0 <= position[vertex] < boundaries[-1]:
                boundaries.pop()
        else:
            index = stack.pop()[0]
            if stack and boundaries[-1] == index:
                boundaries.pop()
                found.append(path[index:])
                position.update(dict.fromkeys(path[index:], -1))
                del path[index:]
    return found
