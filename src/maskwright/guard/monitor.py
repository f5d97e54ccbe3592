"""Watches a cache directory, ours or another engine's, for rapid growth and for churn."""

from __future__ import annotations

import math
import os
import shutil
import time
from array import array
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from maskwright.guard import instruments
from maskwright.guard.reports import Report
from maskwright.guard.settings import GuardSettings

# A scan stops here, which bounds its time and its memory.
MAX_SCANNED = 1_000_000


class _Scan(NamedTuple):
    size: int
    names: npt.NDArray[np.int64]
    """A hash of each file's path."""
    is_whole: bool


class _Sample(NamedTuple):
    time: float
    size: int
    added: int
    removed: int


class DirectoryMonitor:
    """Reads names and sizes only: it opens no file, follows no link and changes nothing."""

    def __init__(
        self,
        directory: str | os.PathLike[str],
        settings: GuardSettings | None = None,
        *,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._directory = os.path.abspath(os.path.expanduser(directory))
        self._settings = settings or GuardSettings()
        self._clock = clock
        self._names: npt.NDArray[np.int64] | None = None
        self._samples: deque[_Sample] = deque()
        self._quiet_until = -math.inf

    def check(self) -> Report | None:
        """Scan the directory and update its metrics. Returns an alert, at most one in each cooldown."""
        scan, now, settings = _scan(self._directory), self._clock(), self._settings
        growth, churn = self._compare(scan, now)
        free, total = _disk_space(self._directory)
        for gauge, value in (
            (instruments.directory_bytes, scan.size),
            (instruments.directory_files, len(scan.names)),
            (instruments.directory_growth, growth),
            (instruments.directory_churn, churn),
            (instruments.directory_readable, int(scan.is_whole)),
            (instruments.disk_free, free),
            (instruments.disk_size, total),
        ):
            gauge.set(value, self._directory)
        exceeded = {"growth": growth >= settings.max_growth_bytes, "churn": churn >= settings.max_churn_files}
        if not any(exceeded.values()) or now < self._quiet_until:
            return None
        self._quiet_until = now + settings.report_cooldown_seconds
        return {
            "host": settings.host,
            "directory": self._directory,
            "causes": [cause for cause, is_exceeded in exceeded.items() if is_exceeded],
            "window_seconds": settings.window_seconds,
            "bytes": scan.size,
            "growth_bytes": growth,
            "churn_files": churn,
            "disk_free_bytes": free,
        }

    def _compare(self, scan: _Scan, now: float) -> tuple[int, int]:
        """Growth and churn within the window. Files found by the first scan count as neither."""
        earlier = scan.names if self._names is None else self._names
        kept = int(np.isin(scan.names, earlier).sum())
        self._names = scan.names
        samples = self._samples
        samples.append(_Sample(now, scan.size, len(scan.names) - kept, len(earlier) - kept))
        # The oldest sample is only the baseline for those after it.
        while len(samples) > 2 and samples[1].time <= now - self._settings.window_seconds:
            samples.popleft()
        changes = list(samples)[1:]
        # A full cache does not grow: it removes a file for each one that it adds. Taking the minimum keeps
        # plain growth, and clearing the cache, from counting as churn.
        churn = min(sum(each.added for each in changes), sum(each.removed for each in changes))
        return scan.size - min(each.size for each in samples), churn


def _scan(directory: str) -> _Scan:
    size, visited, is_whole = 0, 0, True
    names = array("q")
    waiting = [directory]
    while waiting and visited < MAX_SCANNED:
        try:
            with os.scandir(waiting.pop()) as entries:
                for entry in entries:
                    visited += 1
                    if visited >= MAX_SCANNED:
                        break
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
                    elif (file_size := _size_of(entry)) is not None:
                        size += file_size
                        names.append(hash(entry.path))
        except FileNotFoundError:
            pass  # Not made yet, or just evicted.
        except OSError:
            is_whole = False
    return _Scan(size, np.frombuffer(names, dtype=np.int64), is_whole and visited < MAX_SCANNED)


def _size_of(entry: os.DirEntry[str]) -> int | None:
    try:
        return entry.stat(follow_symlinks=False).st_size
    except FileNotFoundError:
        return None


def _disk_space(directory: str) -> tuple[int, int]:
    """Free and total bytes of the disk that the directory is on, or will be on."""
    for path in (Path(directory), *Path(directory).parents):
        try:
            usage = shutil.disk_usage(path)
        except OSError:
            continue
        return usage.free, usage.total
    return 0, 0
