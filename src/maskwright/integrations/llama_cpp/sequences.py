"""Runs many sequences in one context of llama.cpp, each going on from the cached one that is most like it.

A `Llama` caches a single sequence, so beams and concurrent requests would each undo the work of the last.
Here the context has several *slots*, which are llama.cpp's sequence ids. They share one store of keys and
values, in which a common prefix is held once.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from maskwright.integrations.runs import Run, Tokens, runs_of, shared_length

_ALLOCATION_FAILED = -2


class SequenceCache:
    def __init__(self, llama: Any, length: int, slots: int) -> None:
        """`length` is the tokens that all slots hold together."""
        settings = type(llama.context_params).from_buffer_copy(llama.context_params)
        settings.n_ctx, settings.n_seq_max, settings.kv_unified = length, slots, True
        settings.n_batch = settings.n_ubatch = self._batch_size = min(length, 512)
        settings.embeddings, settings.swa_full = False, True
        self._context = llama_cpp.llama_init_from_model(llama.model, settings)
        if not self._context:
            raise MemoryError(
                f"llama.cpp has no memory for a context of {length:,} tokens; ask for a shorter one "
                "(max_length), or put fewer layers on the GPU (gpu_layers, --gpu-layers)"
            )
        self._batch = llama_cpp.llama_batch_init(self._batch_size, 0, 1)
        self._memory = llama_cpp.llama_get_memory(self._context)
        self._length, self._width = length, llama.n_vocab()
        self._held: list[Tokens] = [()] * slots
        # The context must go before its model does.
        weakref.finalize(self, _free, self._context, self._batch, llama)

    def logits(self, sequences: list[Tokens]) -> NDArray[np.float32]:
        found: dict[Tokens, NDArray[np.float32]] = {}
        try:
            for group in self._groups(runs_of(sequences)):
                found |= self._decode(self._assign(group))
        except BaseException:
            # What the slots hold is no longer known.
            llama_cpp.llama_memory_clear(self._memory, True)
            self._held = [()] * len(self._held)
            raise
        return np.stack([found[sequence] for sequence in sequences])

    def _groups(self, runs: list[Run]) -> Iterator[list[Run]]:
        """As many at a time as there are slots and room for, even if they turn out to share nothing."""
        group: list[Run] = []
        for run in runs:
            total = sum(len(each.tokens) for each in (*group, run))
            if group and (len(group) == len(self._held) or total > self._length):
                yield group
                group = []
            group.append(run)
        yield group

    def _assign(self, group: list[Run]) -> dict[int, Run]:
        """Give each run a slot that holds as much of it as any did, and nothing else."""
        slots = range(len(self._held))
        assigned: dict[int, Run] = {}
        copies = []
        for run in group:
            source = max(slots, key=lambda slot: shared_length(self._held[slot], run.tokens))
            if source in assigned:
                copies.append((source, run))
            else:
                assigned[source] = run
        for source, run in copies:
            slot = next(slot for slot in slots if slot not in assigned)
            self._truncate(slot, 0)
            llama_cpp.llama_memory_seq_cp(self._memory, source, slot, -1, -1)
            self._held[slot], assigned[slot] = self._held[source], run
        for slot in slots:
            tokens, wanted = assigned.get(slot, ((), 0))
            self._truncate(slot, min(shared_length(self._held[slot], tokens), len(tokens) - wanted))
        return assigned

    def _truncate(self, slot: int, length: int) -> None:
        if length < len(self._held[slot]):
            if not llama_cpp.llama_memory_seq_rm(self._memory, slot, length, -1):
                # A recurrent model's state cannot be wound back.
                llama_cpp.llama_memory_seq_rm(self._memory, slot, -1, -1)
                length = 0
            self._held[slot] = self._held[slot][:length]

    def _decode(self, assigned: dict[int, Run]) -> dict[Tokens, NDArray[np.float32]]:
        new = [
            (slot, position)
            for slot, run in sorted(assigned.items())
            for position in range(len(self._held[slot]), len(run.tokens))
        ]
        found, batch = {}, self._batch
        for first in range(0, len(new), self._batch_size):
            part, outputs = new[first : first + self._batch_size], []
            batch.n_tokens = len(part)
            for index, (slot, position) in enumerate(part):
                tokens, wanted = assigned[slot]
                batch.token[index], batch.pos[index] = tokens[position], position
                batch.n_seq_id[index], batch.seq_id[index][0] = 1, slot
                batch.logits[index] = is_wanted = position >= len(tokens) - wanted
                if is_wanted:
                    outputs.append((index, tokens[: position + 1]))
            status = llama_cpp.llama_decode(self._context, batch)
            if status == _ALLOCATION_FAILED:
                raise MemoryError("llama.cpp ran out of memory in a forward pass")
            if status:
                raise RuntimeError(f"llama.cpp could not run the model: llama_decode returned {status}")
            for index, sequence in outputs:
                row = llama_cpp.llama_get_logits_ith(self._context, index)
                found[sequence] = np.ctypeslib.as_array(row, (self._width,)).copy()
        for slot, run in assigned.items():
            self._held[slot] = run.tokens
        return found


def _free(context: Any, batch: Any, llama: Any) -> None:
    llama_cpp.llama_batch_free(batch)
    llama_cpp.llama_free(context)
