"""Token bitmasks, and applying them to logits. Token `t` is bit `t % 32` of word `t // 32` in its row."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def allocate_bitmask(rows: int, vocab_size: int) -> NDArray[np.int32]:
    """A bitmask in which every token is allowed."""
    if operator.index(rows) < 0 or operator.index(vocab_size) < 1:
        raise ValueError(f"a bitmask cannot have {rows} rows of {vocab_size} tokens")
    return np.full((rows, (vocab_size + 31) // 32), -1, dtype=np.int32)


def apply_bitmask(logits: Any, bitmask: Any, *, rows: Iterable[int] | None = None) -> None:
    """Set the logits of the tokens that are not allowed to minus infinity, in place.

    `logits` is a numpy array or a torch tensor on any device, with one row or a batch of them. Row `i` is
    masked by row `i` of `bitmask`; `rows` picks some `i` and leaves the others. Logits past the bitmask's last
    word are not tokens, and are masked too.
    """
    if not (isinstance(logits, np.ndarray) or _is_tensor(logits)):
        raise TypeError(f"logits must be a numpy array or a torch tensor, not {type(logits).__name__}")
    if not (logits.is_floating_point() if _is_tensor(logits) else logits.dtype.kind == "f"):
        raise TypeError(f"logits must be floating-point numbers, not {logits.dtype}")
    if not _is_tensor(bitmask):
        bitmask = np.asarray(bitmask)
    if str(bitmask.dtype) not in ("int32", "torch.int32"):
        raise TypeError(f"a bitmask holds int32, not {bitmask.dtype}; make it with allocate_bitmask")
    logits, bitmask = _as_batch(logits, "logits"), _as_batch(bitmask, "bitmask")
    picked = _checked_rows(rows, len(logits), len(bitmask))
    if _is_tensor(logits):
        _apply_with_torch(logits, bitmask, picked)
    else:
        _apply_with_numpy(logits, np.asarray(bitmask), picked)


def _is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _as_batch(array: Any, name: str) -> Any:
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions, not the shape {tuple(array.shape)}")
    return array[None] if array.ndim == 1 else array


def _checked_rows(rows: Iterable[int] | None, logit_rows: int, mask_rows: int) -> list[int] | None:
    if rows is None:
        if mask_rows < logit_rows:
            raise ValueError(f"the logits have {logit_rows} rows, but the bitmask has only {mask_rows}")
        return None
    picked = [operator.index(row) for row in rows]
    for row in picked:
        if not 0 <= row < min(logit_rows, mask_rows):
            raise ValueError(
                f"there is no row {row}: the logits have {logit_rows}, and the bitmask {mask_rows}"
            )
    return picked


def _apply_with_numpy(logits: NDArray[Any], bitmask: NDArray[np.int32], rows: list[int] | None) -> None:
    for row in range(len(logits)) if rows is None else rows:
        words = bitmask[row].astype("<i4")
        allowed = np.unpackbits(words.view(np.uint8), count=logits.shape[1], bitorder="little")
        logits[row, allowed == 0] = -np.inf


def _apply_with_torch(logits: Any, bitmask: Any, rows: list[int] | None) -> None:
    """At most one copy to the device, and no step that reads a value back from it."""
    import torch

    count, width = logits.shape
    if _is_tensor(bitmask) and bitmask.device.type != "cpu":
        words = bitmask[:count, : (width + 31) // 32].to(logits.device, non_blocking=True)
        if rows is not None:
            picked = torch.zeros((count, 1), dtype=torch.bool)
            picked[rows] = True
            words = torch.nn.functional.pad(
                words, (0, (width + 31) // 32 - words.shape[1], 0, count - len(words))
            )
            words = torch.where(picked.to(logits.device, non_blocking=True), words, -1)
    else:
        # A copy of our own, since the caller may refill the bitmask while the transfer is still queued.
        staged = torch.empty((count, (width + 31) // 32), dtype=torch.int32, pin_memory=logits.is_cuda)
        _stage(staged.numpy(), np.asarray(bitmask), rows)
        words = staged.to(logits.device, non_blocking=logits.is_cuda)

    bits = 1 << torch.arange(8, dtype=torch.uint8, device=logits.device)
    refused = (words.contiguous().view(torch.uint8)[:, :, None] & bits).eq(0).flatten(1)[:, :width]
    logits[:, : refused.shape[1]].masked_fill_(refused, -np.inf)
    logits[:, refused.shape[1] :] = -np.inf


def _stage(staged: NDArray[np.int32], bitmask: NDArray[np.int32], rows: list[int] | None) -> None:
    """Copy the rows to apply, cut or padded to the logits' width. The others allow everything."""
    shared = min(staged.shape[1], bitmask.shape[1])
    picked = slice(len(staged)) if rows is None else rows
    if rows is not None:
        staged.fill(-1)
    staged[picked, :shared] = bitmask[picked, :shared]
    staged[picked, shared:] = 0
