"""Finds a model's files, in its folder or on the Hugging Face hub."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from maskwright.textfile import read_text

FindFile = Callable[[str], Path | None]
"""The path of a model's file, or `None` if the model has no such file. It may raise `UncachedFileError`."""


class UncachedFileError(FileNotFoundError):
    """The hub cannot be reached, and its local cache does not say whether the model has a file."""


def files_of(name: str, revision: str | None = None, *, cache_first: bool = False) -> FindFile:
    """`name` is a folder or a name on the hub. With `cache_first`, a cached file is taken as it is."""
    if (folder := Path(name).expanduser()).is_dir():
        return lambda filename: path if (path := folder / filename).is_file() else None
    return partial(_on_hub, name, revision, cache_first)


def read_config(find: FindFile, filename: str) -> dict[str, Any]:
    path = find(filename)
    return dict(json.loads(read_text(path))) if path else {}


def _on_hub(name: str, revision: str | None, cache_first: bool, filename: str) -> Path | None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    # A path; or a marker, if the file is known not to exist; or `None`, if the cache does not know.
    cached = try_to_load_from_cache(name, filename, revision=revision)
    if cache_first and cached is not None:
        return Path(cached) if isinstance(cached, str) else None
    try:
        return Path(hf_hub_download(name, filename, revision=revision))
    except LocalEntryNotFoundError as error:
        # A mirror's 404 lacks the header by which the library tells a missing file from a failure.
        response = getattr(error.__cause__, "response", None)
        if cached is None and getattr(response, "status_code", None) != 404:
            raise UncachedFileError(
                f"{filename} of {name!r} is not cached and the hub cannot be reached, so the model's end "
                "tokens are not known. Load the model once while online, give the path of its folder, or "
                "make the Vocabulary with eos_token_ids=[...]"
            ) from error
    except EntryNotFoundError:
        pass
    return None
