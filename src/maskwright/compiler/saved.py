"""The saved form of a grammar, which `docs/caching.md` specifies. Every later release must read format 1.

    magic (8 bytes) | format | table version | header length (32-bit each) | JSON header | table | SHA-256

The table is only a shortcut. The header holds the recipes, from which a core that reads another version of
the table compiles the grammar again.
"""

from __future__ import annotations

import json
import struct
from decimal import Decimal
from hashlib import sha256
from typing import Any, NamedTuple

from maskwright.compiler.product import Product
from maskwright.errors import GrammarError
from maskwright.frontends import exact_json
from maskwright.frontends.json_schema import Unenforced
from maskwright.ir.nodes import Compiled

MAGIC = b"\x89MWG\r\n\x1a\n"
FORMAT = 1
TABLE_VERSION = 1
"""Raise this with any change to the layout or the meaning of the records of a table (`ir.table`)."""

_PREFIX = struct.Struct("<8sIII")
_RECORD_HEAD = struct.Struct("<III")
_CHECKSUM_BYTES = 32


class Saved(NamedTuple):
    header: dict[str, Any]
    product: Product | None
    """`None` if the table is of another version."""


def pack(product: Product, **header: Any) -> bytes:
    notes = {"unenforced": product.unenforced, "warnings": product.warnings}
    text = exact_json.dumps(header | notes, separators=(",", ":")).encode()
    head = _PREFIX.pack(MAGIC, FORMAT, TABLE_VERSION, len(text)) + text
    checksum = sha256(head)
    checksum.update(product.node.table)
    return b"".join((head, product.node.table, checksum.digest()))


def unpack(data: bytes) -> Saved:
    """Raises `GrammarError`. What the table's records say is left for the core to check."""
    if not data.startswith(MAGIC):
        raise GrammarError("this is not a saved grammar; Grammar.to_bytes() makes one")
    if len(data) < _PREFIX.size + _CHECKSUM_BYTES:
        raise damaged("it is cut short")
    _, file_format, table_version, header_length = _PREFIX.unpack_from(data)
    if file_format > FORMAT:
        raise GrammarError(f"this grammar was saved in format {file_format}; upgrade Maskwright to read it")
    body, checksum = memoryview(data)[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
    if sha256(body).digest() != checksum:
        raise damaged("its checksum is wrong")
    table_start = _PREFIX.size + header_length
    if file_format < 1 or table_start > len(body):
        raise damaged("its prefix is wrong")
    try:
        header = json.loads(str(body[_PREFIX.size : table_start], "utf-8"), parse_float=Decimal)
        unenforced = tuple(Unenforced(*_strings(item)) for item in header["unenforced"])
        warnings = _strings(header["warnings"])
    except (ValueError, TypeError, KeyError, ArithmeticError, RecursionError):
        raise damaged("its header cannot be read") from None
    if table_version != TABLE_VERSION:
        return Saved(header, None)
    table = bytes(body[table_start:])
    return Saved(header, Product(Compiled(table, _count_records(table)), unenforced, warnings))


def damaged(reason: str) -> GrammarError:
    return GrammarError(f"the saved grammar is damaged ({reason}); compile it again from its source")


def _strings(items: Any) -> tuple[str, ...]:
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise TypeError
    return tuple(items)


def _count_records(table: bytes) -> int:
    """Counted rather than stored: a wrong count would shift every reference when the table is embedded."""
    count = offset = 0
    while offset + _RECORD_HEAD.size <= len(table):
        _, children, words = _RECORD_HEAD.unpack_from(table, offset)
        offset += _RECORD_HEAD.size + 4 * (children + words)
        count += 1
    if offset != len(table) or not count:
        raise damaged("its table is cut short")
    return count
