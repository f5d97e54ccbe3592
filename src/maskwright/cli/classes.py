"""A pydantic class as the constraint, named on the command line as `module:Class` or `file.py:Class`."""

from __future__ import annotations

import importlib
import os
import re
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from maskwright.errors import printable

_NAME = re.compile(r"(.+\.py|\w+(?:\.\w+)*):(\w+(?:\.\w+)*)")


def class_named(value: str | None) -> Any:
    """`None` unless `value` has that form and is no file's name. The module is imported, and so is run."""
    if not (value and (found := _NAME.fullmatch(value))) or os.path.exists(value):
        return None
    module, folder = found[1], Path.cwd()
    if module.endswith(".py"):
        module, folder = Path(module).stem, Path(module).resolve(strict=True).parent
    if str(folder) not in sys.path[:1]:
        sys.path.insert(0, str(folder))
    try:
        named = reduce(getattr, found[2].split("."), importlib.import_module(module))
    except Exception as error:  # The module is the user's program, and may fail with any error.
        raise ValueError(printable(f"cannot import {value}: {type(error).__name__}: {error}")) from error
    if not (isinstance(named, type) and hasattr(named, "model_validate_json")):
        raise ValueError(f"{printable(value)} is not a subclass of pydantic's BaseModel")
    return named
