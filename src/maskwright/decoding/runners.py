"""Finds what runs a call's model: a server's client, or the one runner that its concurrent callers share."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from maskwright.decoding.decoder import Model
from maskwright.decoding.inputs import Placement, model_of
from maskwright.decoding.local import LocalRunner
from maskwright.decoding.question import Prompt
from maskwright.decoding.remote.runner import RemoteRunner
from maskwright.decoding.remote.server import Server, server_of
from maskwright.decoding.results import Answer
from maskwright.decoding.task import Task


class Runner(Protocol):
    def drafts(self, task: Task, prompt: Prompt, *, streams: bool) -> Generator[bytes, None, Answer[Any]]:
        """Works only while it is iterated, and yields often, so that closing it stops the work soon.

        With `streams`, each item is the answer as far as it is written.
        """

    def as_finished(
        self, task: Task, prompts: Iterable[tuple[int, Prompt]], batch_tokens: int
    ) -> Generator[tuple[int, Answer[Any]], None, None]:
        """Each prompt's number with its answer, as soon as that is known."""

    def label_probabilities(
        self, labels: Sequence[str], prompt: Prompt, lists_labels: bool | None
    ) -> list[float]: ...


class _LocalRunners:
    """Those that are in use, and that of the last model that was given by name.

    No other is kept: the caller may change a model of its own between calls, which outdates the runner's
    cache, and a program that tries one large model after another has room for only one.
    """

    def __init__(self) -> None:
        self._runners: dict[Hashable, LocalRunner] = {}
        self._users: Counter[Hashable] = Counter()
        self._last_named: Hashable = None
        # A stream that nobody holds is closed by the garbage collector, at any point of any thread.
        self._lock = threading.RLock()
        self._loading = threading.Lock()

    @contextmanager
    def using(self, model: Any, placement: Placement) -> Iterator[LocalRunner]:
        is_named = isinstance(model, str | os.PathLike)
        parts = model if isinstance(model, tuple) else (model,)
        key = (_version_of(model) if is_named else tuple(map(id, parts)), repr(placement))
        with self._lock:
            self._users[key] += 1
            if is_named:
                before, self._last_named = self._last_named, key
                self._drop_if_unused(before)
        try:
            if key not in self._runners:
                with self._loading:
                    if key not in self._runners:
                        self._runners[key] = LocalRunner(model_of(model, placement))
            yield self._runners[key]
        finally:
            with self._lock:
                self._users[key] -= 1
                self._drop_if_unused(key)

    def _drop_if_unused(self, key: Hashable) -> None:
        if not self._users[key] and key != self._last_named:
            self._runners.pop(key, None)
            del self._users[key]


_local_runners = _LocalRunners()


def runner_of(model: Model | Server) -> Runner:
    """For a caller who has the model to itself."""
    return RemoteRunner(model) if isinstance(model, Server) else LocalRunner(model)


@contextmanager
def runner_for(model: Any, placement: Placement) -> Iterator[Runner]:
    if server := server_of(model):
        placement.allow_only(reason="the model is on a server")
        yield RemoteRunner(server)
    else:
        with _local_runners.using(model, placement) as runner:
            yield runner


def _version_of(name: str | os.PathLike[str]) -> Hashable:
    """A checkpoint that was written again under the same name is another model."""
    if not os.path.exists(name):
        return os.fspath(name)
    path = Path(name).resolve()
    files = sorted(each for each in (path.iterdir() if path.is_dir() else [path]) if each.is_file())
    return path, *((each.name, each.stat().st_mtime_ns, each.stat().st_size) for each in files)
