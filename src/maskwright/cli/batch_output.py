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
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal, Protocol

from maskwright.cli import files
from maskwright.cli.batch_records import RowRecord


class Format(Protocol):
    """How the records of one job stand in a file."""

    header: bytes
    is_sorted: bool
    """The rows are put in the input's order when a run ends."""

    def converted(self, record: RowRecord) -> RowRecord:
        """From its line of JSON."""

    def finished(self, data: bytes, name: str) -> Iterator[tuple[int, str]]:
        """Each record with its line number, but for one that a killed run left unfinished."""

    def read(self, text: str) -> RowRecord | None:
        """`None` for a header or a blank line. Raises `ValueError` unless the job wrote it for such a row."""


class RecordStream:
    def __init__(self, file: BinaryIO, form: Format) -> None:
        self._file = file
        self._format = form
        self.records: dict[int, RowRecord] = {}
        """The latest line of each row, by its number."""

    def add(self, record: RowRecord) -> None:
        record = self._format.converted(record)
        self._write(record)
        self.records[record.row] = record

    def _write(self, record: RowRecord) -> None:
        self._file.write(record.line)
        self._file.flush()


@contextmanager
def open_output(path: str, form: Format) -> Iterator[RecordStream]:
    """Raises `ValueError`, and changes nothing, if the file is in use or has a line of another job."""
    with ExitStack() as stack:
        if path == files.STDIN:
            yield RecordStream(sys.stdout.buffer, form)
        elif os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device.
            file = stack.enter_context(open(path, "ab"))
            file.write(form.header)
            yield RecordStream(file, form)
        else:
            output = _RecordFile(path, form, stack)
            output.resume()
            stack.callback(output.finish)
            yield output


class _RecordFile(RecordStream):
    def __init__(self, path: str, form: Format, stack: ExitStack) -> None:
        self._name = files.name_of(path)
        self._path = Path(path).resolve()  # So that a rename replaces a link's target, and not the link.
        self._retried = Path(f"{self._path}.retried")
        self._stack = stack
        super().__init__(self._open_locked(self._path, "a+b"), form)

    def resume(self) -> None:
        self._file.seek(0)
        data = self._file.read()
        for record in self._records_in(data):
            # Two runs of version 0.1.0 at once wrote rows twice. The better line is kept.
            known = self.records.setdefault(record.row, record)
            if (record.failed, record.cut) < (known.failed, known.cut):
                self.records[record.row] = record
        retried = self._retried.read_bytes() if self._retried.exists() else b""
        for _, text in self._format.finished(self._format.header + retried, f"{self._name}.retried"):
            with suppress(ValueError):  # The line belongs to an output that was deleted.
                newer = self._format.read(text)
                if newer and newer.row in self.records and not self.records[newer.row].is_final:
                    self.records[newer.row] = newer
        if data != self._lines() or self._retried.exists():
            self._rewrite()

    def _write(self, record: RowRecord) -> None:
        if record.row not in self.records:
            super()._write(record)
            return
        with open(self._retried, "ab") as file:
            shutil.copymode(self._path, self._retried)
            file.write(record.line)

    def finish(self) -> None:
        is_shuffled = self._format.is_sorted and list(self.records) != sorted(self.records)
        if is_shuffled:
            self.records = dict(sorted(self.records.items()))
        if is_shuffled or self._retried.exists():
            self._rewrite()

    def _records_in(self, data: bytes) -> Iterator[RowRecord]:
        # A power cut can leave zeros at the end of the last line.
        if b"\0" in data.rstrip(b"\0"):
            raise ValueError(f"{self._name} is not UTF-8; save it as that, or name another --output")
        for number, text in self._format.finished(data, self._name):
            try:
                yield from filter(None, [self._format.read(text)])
            except ValueError as error:
                advice = "name another --output, or delete this one to start again"
                raise ValueError(f"{self._name}, line {number}: {error}; {advice}") from None

    def _lines(self) -> bytes:
        return self._format.header + b"".join(record.line for record in self.records.values())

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
