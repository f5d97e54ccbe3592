"""Finds a model's tokenizer in a folder or on the Hugging Face hub, and tells its format."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from maskwright.errors import printable
from maskwright.textfile import decode
from maskwright.vocabulary import gguf, huggingface, ranked, sentencepiece
from maskwright.vocabulary.end_tokens import configured_end_tokens
from maskwright.vocabulary.model_files import FindFile, UncachedFileError, files_of, read_config
from maskwright.vocabulary.table import TokenTable

_TOKENIZER_FILES = (
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "tiktoken.model",
    "spiece.model",
    "sentencepiece.bpe.model",
)
# Mistral's files carry a version in their names.
_TOKENIZER_GLOBS = ("tekken*.json", "*tokenizer*.model*", "*.model", "*.tiktoken", "*.gguf")
_TIKTOKEN_LINE = re.compile(rb"[A-Za-z0-9+/]+=* \d+\r?\n")


def read(name: str, revision: str | None, *, needs_end_tokens: bool = True) -> TokenTable:
    """`name` is a tokenizer file, a model's folder, or its name on the hub."""
    path = Path(name).expanduser()
    found: Path | None
    if path.is_file():
        find, found = files_of(str(path.parent)), path
    elif path.is_dir():
        find = files_of(name)
        found = _first_tokenizer(find) or _only_match(path)
    elif name.startswith((".", "/", "~")) or name.count("/") > 1 or "\\" in name or path.suffix == ".gguf":
        raise FileNotFoundError(f"there is no file or folder {name!r}")
    else:
        find = files_of(name, revision)
        found = _first_tokenizer(find)
    if found is None:
        raise FileNotFoundError(
            f"found no tokenizer ({', '.join(_TOKENIZER_FILES[:3])}) for {name!r}; "
            "check the name and, for the hub, the connection"
        )
    with malformed(found):
        with found.open("rb") as file:
            if file.read(len(gguf.MAGIC)) == gguf.MAGIC:
                # It holds its own configuration, and gigabytes of weights.
                return gguf.read(found)
        table, decode_piece = _read_file(found)
    with malformed(f"the configuration of {name}"):
        try:
            _configure(table, decode_piece, find)
        except UncachedFileError:
            if needs_end_tokens:
                raise
    return table


@contextmanager
def malformed(what: object) -> Iterator[None]:
    """Turn whatever a malformed file makes a reader raise into a `ValueError` that names the file."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else f"unexpected contents ({error!r})"
        raise ValueError(printable(f"cannot read {what}: {cause}")) from error


def _first_tokenizer(find: FindFile) -> Path | None:
    for filename in _TOKENIZER_FILES:
        with suppress(UncachedFileError):
            if path := find(filename):
                return path
    return None


def _read_file(path: Path) -> tuple[TokenTable, Callable[[str], bytes]]:
    """The table, and the function that gives the bytes of a token added to it."""
    source = path.read_bytes()
    if source.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer; run `git lfs pull`")
    if path.suffix == ".json" or source.startswith(b"{"):
        spec = json.loads(decode(source, path.name))
        if "model" in spec:
            return huggingface.read(spec, source), huggingface.piece_decoder(spec)
        return ranked.read_tekken(spec), str.encode
    if _TIKTOKEN_LINE.match(source):
        return ranked.read_tiktoken(source), str.encode
    if path.suffix.lower() == ".gguf":
        raise ValueError("it does not start as a GGUF file does; download it again")
    return sentencepiece.read(source), sentencepiece.decode_piece


def _configure(table: TokenTable, decode_piece: Callable[[str], bytes], find: FindFile) -> None:
    """Add the tokens and end tokens that the files beside the tokenizer declare."""
    settings = read_config(find, "tokenizer_config.json")
    for key, added in (settings.get("added_tokens_decoder") or {}).items():
        if added.get("special"):
            table.put_special(int(key), added["content"])
        elif added["content"] not in table.special_tokens:
            table.put(int(key), decode_piece(added["content"]))

    for role in ("eos_token", "bos_token", "unk_token"):
        name = settings.get(role)
        name = name["content"] if isinstance(name, dict) else name
        if name and (token_id := table.id_of(name)) is not None:
            table.put_special(token_id, name)
            if role == "eos_token":
                table.eos_token_ids.insert(0, token_id)

    for token_id in configured_end_tokens(find):
        if token_id >= len(table.tokens):
            table.put(token_id, None)
        table.eos_token_ids.append(token_id)


def _only_match(folder: Path) -> Path | None:
    for pattern in _TOKENIZER_GLOBS:
        paths = sorted(folder.glob(pattern))
        if len(paths) > 1:
            names = ", ".join(path.name for path in paths)
            raise ValueError(printable(f"{folder} holds several tokenizers ({names}); give the path of one"))
        if paths:
            return paths[0]
    return None
