"""A hash of everything besides the constraint that decides what it compiles to.

It is part of each key of the disk cache. It is taken from the installed files and not from the version
number, so any change to the compiler makes the old entries misses, whether or not the version was raised.
"""

from __future__ import annotations

import os
import sys
from functools import cache
from hashlib import sha256
from pathlib import Path

from maskwright import _core
from maskwright.compiler.fingerprint import digest

LIBRARIES = ("jsonschema_specifications", "numpy", "pydantic", "pydantic_core", "regex", "typing_extensions")
"""Those that the compiler imports. A test checks that none is missing."""

_PACKAGE = Path(__file__).parent.parent
_INSTALLED_AT = os.stat(__file__).st_ctime_ns


@cache
def compiler_identity() -> str:
    """It reads the whole package, so only a process with a disk cache asks for it."""
    try:
        files = {path for path in _PACKAGE.rglob("*") if path.is_file() and path.parent.name != "__pycache__"}
        files.add(Path(_core.__file__))  # An editable install keeps it elsewhere.
        code = [sha256(path.read_bytes()).hexdigest() for path in sorted(files)]
        if os.stat(__file__).st_ctime_ns == _INSTALLED_AT:
            return digest(code, sys.version, [_version_of(name) for name in LIBRARIES])
    except OSError:
        pass
    # The package was replaced after this process imported it, so the files are not the code that is running.
    return os.urandom(32).hex()


def _version_of(library: str) -> str | None:
    from importlib import metadata  # It is slow to import.

    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None
