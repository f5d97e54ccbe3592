"""Finds the end tokens that a tokenizer does not name.

A chat model often ends its turn with another token than its tokenizer's `eos_token`. If that token is masked,
the model cannot stop where it means to, and writes on: `12` becomes `120`.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from maskwright.vocabulary.model_files import FindFile, files_of, read_config
from maskwright.vocabulary.table import TokenTable

_ANSWER = "The answer ends here."


def listed(ids: int | Iterable[int] | None) -> list[int]:
    """Configs give `eos_token_id` as one id, a list or null."""
    if ids is None:
        return []
    return [ids] if isinstance(ids, int) else list(ids)


def configured_end_tokens(find: FindFile) -> list[int]:
    """As in transformers, `config.json` counts only where there is no generation config."""
    config = read_config(find, "generation_config.json") or read_config(find, "config.json")
    ends = listed(config.get("eos_token_id"))
    return ends or listed((config.get("text_config") or {}).get("eos_token_id"))


def end_tokens_of(tokenizer: Any, table: TokenTable, configured: list[int] | None = None) -> list[int]:
    """All end tokens of a tokenizer's model. `configured` are those of its generation config, if known."""
    # mlx-lm's wrapper keeps the generation config's in a set.
    if isinstance(wrapped := getattr(tokenizer, "eos_token_ids", None), set):
        configured = sorted(wrapped)
    has_template = bool(getattr(tokenizer, "chat_template", None))
    end_of_turn = _end_of_turn(tokenizer, table) if has_template else []
    if configured is None:
        try:
            configured = _configured_beside(tokenizer)
        except OSError:
            # A base model ends with its `eos_token`, and a chat model as its template shows, if it does.
            if has_template and not end_of_turn:
                raise
            configured = []
    ends = list(dict.fromkeys([*table.eos_token_ids, *configured]))
    # A config that lists several was written for chat, and outranks the template: in some templates, the
    # token after an answer also separates the parts of one turn.
    return ends if len(ends) > 1 else [*ends, *end_of_turn]


def _configured_beside(tokenizer: Any) -> list[int]:
    """The end tokens in the folder or the hub repository from which transformers loaded the tokenizer."""
    name = str(getattr(tokenizer, "name_or_path", None) or "")
    is_from_hub = getattr(tokenizer, "init_kwargs", {}).get("is_local") is False
    if is_from_hub or (name and Path(name).is_dir()):
        return configured_end_tokens(files_of(name, cache_first=True))
    return []


def _end_of_turn(tokenizer: Any, table: TokenTable) -> list[int]:
    """The special token that the chat template writes after an answer, if it writes just one."""
    chat = [{"role": "user", "content": "A question."}, {"role": "assistant", "content": _ANSWER}]
    try:
        text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=False)
    except Exception:  # A template is a program, and may refuse this chat with any error.
        return []
    ending = text.rpartition(_ANSWER)[2].strip()
    # Phi-3's template ends the turn, and then the whole text.
    ending = ending.removesuffix(tokenizer.eos_token or "").strip() or ending
    return listed(table.special_tokens.get(ending))
