"""Loads a GGUF file, and says why if it cannot.

llama-cpp-python raises the same `ValueError` for a damaged file as for a lack of memory. Only llama.cpp's log
tells them apart.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import llama_cpp
from llama_cpp._logger import llama_log_callback

from maskwright.errors import printable

# The words of llama.cpp's loader and of its backends, of C++, and of the system when `mmap` fails.
_NO_MEMORY = re.compile(
    r"(unable|failed) to allocate|out ?of ?(device|host)? ?memory|insufficient memory|bad_alloc"
    r"|cannot allocate memory",
    re.IGNORECASE,
)
_LAST_WORD = re.compile(r"(?:error loading model|failed to initialize the context): (.*)")


def load_llama(file: Path, settings: dict[str, Any]) -> Any:
    """Raises `MemoryError`, or `ValueError` for a file that llama.cpp cannot read."""
    with _logged() as lines:
        try:
            return llama_cpp.Llama(str(file), **settings)
        except ValueError as error:
            log = b"".join(lines).decode(errors="replace")
            reason = found[1] if (found := _LAST_WORD.search(log)) else str(error)
    if _NO_MEMORY.search(reason):
        on_gpu = settings["n_gpu_layers"] and llama_cpp.llama_supports_gpu_offload()
        advice = "put fewer layers on the GPU (gpu_layers, --gpu-layers)" if on_gpu else "free some"
        message = f"not enough memory to load {file} ({reason}); {advice}, or use a smaller quantisation"
        raise MemoryError(printable(message))
    cause = "it is no whole GGUF model, or one of a kind that is too new for this llama-cpp-python"
    raise ValueError(printable(f"cannot load {file}: {cause} ({reason})"))


@contextmanager
def _logged() -> Iterator[list[bytes]]:
    """What llama.cpp logs meanwhile. llama-cpp-python's own logger still gets it too."""
    lines: list[bytes] = []

    def keep(level: int, text: bytes, data: Any) -> None:
        lines.append(text)
        llama_log_callback(level, text, data)

    callback = llama_cpp.llama_log_callback(keep)
    llama_cpp.llama_log_set(callback, None)
    try:
        yield lines
    finally:
        llama_cpp.llama_log_set(llama_log_callback, None)
