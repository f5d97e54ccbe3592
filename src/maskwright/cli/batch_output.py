"""Where `batch` puts its lines: a stream, or a file that a later run can go on with.

The file has each row at most once, and a run may be killed at any point without losing a finished line. A new
row is appended. The new line of a row that is retried goes to a file beside it, `NAME.retried`. The two are
merged by an atomic rename when the run ends, or else when the next run starts.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from maskwright import textfile
from maskwright.cli import files
from maskwright.cli.batch_records import RowRecord, is_unfinished, read_record
from maskwright.cli.rows import Row


class RecordStream:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.records: dict[int, RowRecord] = {}
        """The latest line of each row, by its number."""

    def add(self, record: RowRecord) -> None:
        self._file.write(record.line)
        self._file.flush()
        self.records[record.row] = record


@contextmanager
def open_output(path: str, rows: Sequence[Row], job: str) -> Iterator[RecordStream]:
    """Raises `ValueError`, and changes nothing, if the file is in use or has a line of another job."""
    with ExitStack() as stack:
        if path == files.STDIN:
            yield RecordStream(sys.stdout.buffer)
        elif os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device.
            yield RecordStream(stack.enter_context(open(path, "ab")))
        else:
            output = _RecordFile(path, stack)
            output.resume(rows, job)
            stack.callback(output.merge_retried)
            yield output


class _RecordFile(RecordStream):
    def __init__(self, path: str, stack: ExitStack) -> None:
        self._name = files.name_of(path)
        self._path = Path(path).resolve()  # So that a rename replaces a link's target, and not the link.
        self._retried = Path(f"{self._path}.retried")
        self._stack = stack
        super().__init__(self._open_locked(self._path, "a+b"))

    def resume(self, rows: Sequence[Row], job: str) -> None:
        self._file.seek(0)
        data = self._file.read()
        for record in self._records_in(data, rows, job):
            # Two runs of version 0.1.0 at once wrote rows twice. The better line is kept.
            known = self.records.setdefault(record.row, record)
            if (record.failed, record.cut) < (known.failed, known.cut):
                self.records[record.row] = record
        for line in self._retried.read_bytes().splitlines() if self._retried.exists() else ():
            with suppress(ValueError):  # The line is unfinished, or belongs to an output that was deleted.
                record = read_record(line.decode(), rows, job)
                if record.row in self.records and not self.records[record.row].is_final:
                    self.records[record.row] = record
        if data != self._lines() or self._retried.exists():
            self._rewrite()

    def add(self, record: RowRecord) -> None:
        if record.row not in self.records:
            super().add(record)
            return
        with open(self._retried, "ab") as file:
            shutil.copymode(self._path, self._retried)
            file.write(record.line)
        self.records[record.row] = record

    def merge_retried(self) -> None:
        if self._retried.exists():
            self._rewrite()

    def _records_in(self, data: bytes, rows: Sequence[Row], job: str) -> Iterator[RowRecord]:
        last = data.rpartition(b"\n")[2]
        if is_unfinished(last):
            data = data.removesuffix(last)
        if b"\0" in data:
            raise ValueError(f"{self._name} is not UTF-8; save it as that, or name another --output")
        for number, line in enumerate(textfile.decode(data, self._name).split("\n"), 1):
            if line.strip():
                try:
                    yield read_record(line, rows, job)
                except ValueError as error:
                    advice = "name another --output, or delete this one to start again"
                    raise ValueError(f"{self._name}, line {number}: {error}; {advice}") from None

    def _lines(self) -> bytes:
        return b"".join(record.line for record in self.records.values())

    def _rewrite(self) -> None:
        merged = Path(f"{self._path}.merging")
        # It is locked before it takes the output's name, so there is no moment for another run to start in.
        file = self._open_locked(merged, "wb")
        shutil.copymode(self._path, merged)
        file.write(self._lines())
        file.flush()
        os.fsync(file.fileno())
        os.replace(merged, self._path)
        self._file = file
        self._retried.unlink(missing_ok=True)

    def _open_locked(self, path: Path, mode: Literal["a+b", "wb"]) -> BinaryIO:
        """The system releases the lock when the run ends, even if it is killed."""
        file = self._stack.enter_context(path.open(mode))
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A run that has just ended may have put another file in this one's place.
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        raise ValueError(f"another run is writing to {self._name}; wait for it, or name another --output")
