"""A folder of compiled grammars that processes share, and that never passes its limit in bytes.

Readers take no lock, since an entry appears by a rename. A writer holds a lock on the ledger, which the
system frees if the writer dies, and adds an entry's size to the ledger before writing it. So after a crash
the ledger may overstate what is there, until a walk of the folder counts again, but it never understates it.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import random
import re
import shutil
import stat
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from maskwright.errors import printable
from maskwright.logs import OperatorLog

_LEDGER = "maskwright.ledger"
_INCOMING = "maskwright.incoming"
_SUFFIX = ".mwc"
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}\.mwc")
_BLOCK_BYTES = 4096
# An entry's share of the folder's own index, which has slack and never shrinks.
_INDEX_BYTES = 256
# The ledger's block and an empty folder's.
_FIXED_BYTES = 2 * _BLOCK_BYTES
_SHARE_LEFT_BY_EVICTION = 0.8
_SAMPLE_FILES = 2000
_ONE_OFF_HANDICAP_SECONDS = 24 * 3600
_WRITER_PATIENCE_SECONDS = 0.02
_OPERATOR_PATIENCE_SECONDS = 30
# Neither a link nor a pipe that bears one of our names may lead elsewhere or block.
_CAUTIOUS = os.O_NOFOLLOW | os.O_NONBLOCK

_log = OperatorLog("maskwright.cache")


class Usage(NamedTuple):
    entries: int
    bytes: int


class _File(NamedTuple):
    used_at: float
    path: str
    cost: int


class DiskCache:
    """`read`, `write` and `mark_used` serve requests and never raise. The others raise `OSError`."""

    def __init__(self, directory: Path, limit: int, min_free: int) -> None:
        self.directory = directory
        self.limit = limit
        self.min_free = min_free
        self.counts = Counter(hits=0, misses=0, evictions=0, errors=0)

    def read(self, name: str) -> bytes | None:
        try:
            with open(self._path(name), "rb", opener=_open) as file:
                status = os.fstat(file.fileno())
                return file.read() if stat.S_ISREG(status.st_mode) and status.st_size <= self.limit else None
        except OSError:
            return None

    def mark_used(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.utime(self._path(name), follow_symlinks=False)

    def write(self, name: str, data: bytes) -> None:
        cost = _cost(len(data))
        if cost > self.limit * (1 - _SHARE_LEFT_BY_EVICTION) or cost + _FIXED_BYTES > self.limit:
            return
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            if shutil.disk_usage(self.directory).free - cost < self.min_free:
                raise OSError("free space is at its floor")
            with self._ledger(_WRITER_PATIENCE_SECONDS) as ledger:
                used = _read_ledger(ledger)
                if used is None or used + cost > self.limit:
                    used = self._shrink_for(cost, used, ledger)
                _write_ledger(ledger, used + cost)
                try:
                    self._publish(name, data)
                except OSError:
                    _write_ledger(ledger, used)
                    raise
        except TimeoutError:
            pass  # Another process is evicting. A request should not wait for that.
        except OSError as error:
            self.counts["errors"] += 1
            if self.counts["errors"] == 1:
                _log.warning("Not saving grammars in %s: %s", printable(str(self.directory)), error)

    def recorded_bytes(self) -> int:
        """The ledger's figure, which needs no walk of the folder."""
        try:
            with open(self.directory / _LEDGER, "rb", opener=_open) as file:
                return _read_ledger(file.fileno()) or 0
        except OSError:
            return 0

    def usage(self) -> Usage:
        return _usage_of(self._files(self._names()) if self.directory.exists() else [])

    def prune(self) -> Usage:
        """Evict down to the limit, and further if free space is under its floor. Returns what went."""
        return self._remove(keep_bytes=self.limit)

    def clear(self) -> Usage:
        return self._remove(keep_bytes=0)

    def _remove(self, keep_bytes: int) -> Usage:
        if not self.directory.exists() or not (self._names() or (self.directory / _LEDGER).exists()):
            return Usage(0, 0)
        with self._ledger(_OPERATOR_PATIENCE_SECONDS) as ledger:
            files = self._files(self._names())
            used = _FIXED_BYTES + _usage_of(files).bytes
            shortfall = max(0, self.min_free - shutil.disk_usage(self.directory).free)
            return self._evict(files, used, min(keep_bytes, used - shortfall), ledger)

    def _shrink_for(self, cost: int, recorded: int | None, ledger: int) -> int:
        """A request waits for this, so a large folder loses a fifth of a sample, and not of the whole."""
        names = self._names()
        if recorded is not None and len(names) > _SAMPLE_FILES:
            sample = self._files(random.Random().sample(names, _SAMPLE_FILES))
            sampled_bytes = _usage_of(sample).bytes
            keep_bytes = recorded - int(sampled_bytes * (1 - _SHARE_LEFT_BY_EVICTION))
            is_ledger_plausible = sampled_bytes * len(names) / _SAMPLE_FILES > recorded / 2
            if is_ledger_plausible and keep_bytes + cost <= self.limit:
                return recorded - self._evict(sample, recorded, keep_bytes, ledger).bytes
        files = self._files(names)
        used = _FIXED_BYTES + _usage_of(files).bytes
        keep_bytes = min(self.limit - cost, int(self.limit * _SHARE_LEFT_BY_EVICTION))
        return used - self._evict(files, used, keep_bytes, ledger).bytes

    def _evict(self, files: list[_File], used: int, keep_bytes: int, ledger: int) -> Usage:
        (self.directory / _INCOMING).unlink(missing_ok=True)
        evicted = []
        for file in sorted(files):
            if used <= keep_bytes:
                break
            with contextlib.suppress(FileNotFoundError):
                os.unlink(file.path)
            used -= file.cost
            evicted.append(file)
        self.counts["evictions"] += len(evicted)
        _write_ledger(ledger, used)
        return _usage_of(evicted)

    def _publish(self, name: str, data: bytes) -> None:
        incoming = self.directory / _INCOMING
        incoming.unlink(missing_ok=True)
        try:
            with open(incoming, "xb") as file:
                file.write(data)
            # Until it is used again it counts as a day old, so that a flood evicts itself first.
            dated = time.time() - _ONE_OFF_HANDICAP_SECONDS
            os.utime(incoming, (dated, dated))
            os.replace(incoming, self._path(name))
        except OSError:
            incoming.unlink(missing_ok=True)
            raise

    @contextlib.contextmanager
    def _ledger(self, patience: float) -> Iterator[int]:
        ledger = os.open(self.directory / _LEDGER, os.O_RDWR | os.O_CREAT | _CAUTIOUS, 0o666)
        try:
            _lock(ledger, patience)
            try:
                yield ledger
            finally:
                # Closing would not unlock it while a child forked meanwhile has the descriptor.
                fcntl.flock(ledger, fcntl.LOCK_UN)
        finally:
            os.close(ledger)

    def _names(self) -> list[str]:
        return list(filter(_ENTRY_NAME.fullmatch, os.listdir(self.directory)))

    def _files(self, names: list[str]) -> list[_File]:
        files = []
        for name in names:
            path = os.path.join(self.directory, name)
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(path)
                if stat.S_ISREG(status.st_mode):
                    files.append(_File(status.st_mtime, path, _cost(status.st_size)))
        return files

    def _path(self, name: str) -> str:
        return os.path.join(self.directory, name + _SUFFIX)


def _open(path: str, flags: int) -> int:
    return os.open(path, flags | _CAUTIOUS)


def _lock(descriptor: int, patience: float) -> None:
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise TimeoutError("another process holds the cache's lock") from None
            time.sleep(0.0005)
        else:
            return


def _read_ledger(ledger: int) -> int | None:
    text = os.pread(ledger, 20, 0)
    return int(text) if len(text) == 20 and text.isdigit() else None


def _write_ledger(ledger: int, used: int) -> None:
    os.pwrite(ledger, b"%020d" % used, 0)


def _cost(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES + _INDEX_BYTES


def _usage_of(files: list[_File]) -> Usage:
    return Usage(len(files), sum(file.cost for file in files))
