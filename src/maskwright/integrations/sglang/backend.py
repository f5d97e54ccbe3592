"""SGLang's `BaseGrammarBackend`: loads or compiles a grammar, on a thread of the scheduler's process."""

from __future__ import annotations

import base64
import json
import warnings
from typing import Any

from sglang.srt.constrained.base_grammar_backend import BaseGrammarBackend, InvalidGrammarObject
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_serving

from maskwright.engine.grammar import Grammar
from maskwright.engine.matcher import Matcher
from maskwright.errors import GrammarError, GrammarWarning
from maskwright.integrations.sglang.common import server_settings
from maskwright.integrations.sglang.compiling import COMPILED, decide_on, fields_for, server_whitespace
from maskwright.integrations.sglang.grammars import CompiledConstraint, SglangGrammar
from maskwright.request.admission import compute_first_mask
from maskwright.request.options import ARGUMENT_PREFIX
from maskwright.vocabulary import Vocabulary
from maskwright.vocabulary.vocabulary import build_encoder, vocabulary_for_logits

# The end of a saved grammar in base64, which holds its checksum.
_CHECKSUM_CHARACTERS = 48


class GrammarKey(str):
    """A constraint's text with our arguments from its request, so that SGLang's cache tells them apart."""

    arguments: dict[str, Any]
    compiled: str | None = None
    """What the front end has made of it, until the backend has loaded that."""

    @classmethod
    def of(cls, text: str, custom_params: dict[str, Any]) -> GrammarKey:
        key = cls(text)
        ours = (name for name in custom_params if str(name).lstrip("_").startswith(ARGUMENT_PREFIX))
        key.arguments = {name: custom_params[name] for name in ours}
        if isinstance(compiled := key.arguments.get(COMPILED), str):
            # Behind another front end a client could send this itself, so it must not pass for another's.
            key.compiled, key.arguments[COMPILED] = compiled, compiled[-_CHECKSUM_CHARACTERS:]
        return key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GrammarKey) and str.__eq__(self, other) and self.arguments == other.arguments

    __ne__ = object.__ne__  # The opposite of the above, and not `str`'s.

    def __hash__(self) -> int:
        return hash((str.__hash__(self), repr(self.arguments)))


class Backend(BaseGrammarBackend):  # type: ignore[misc]
    # SGLang calls these for a request that has a thinking budget, but no constraint.
    is_support_token_filter = True
    set_token_filter = staticmethod(XGrammarGrammarBackend.set_token_filter)
    allocate_vocab_mask = staticmethod(SglangGrammar.allocate_vocab_mask)
    move_vocab_mask = staticmethod(SglangGrammar.move_vocab_mask)
    apply_vocab_mask = staticmethod(SglangGrammar.apply_vocab_mask)

    def __init__(self, vocab: Vocabulary, whitespace: dict[str, Any]) -> None:
        super().__init__()
        self._vocab = vocab
        self._whitespace = whitespace

    def dispatch_json(self, key_string: GrammarKey) -> Any:
        return self._dispatch("json", key_string)

    def dispatch_regex(self, key_string: GrammarKey) -> Any:
        return self._dispatch("regex", key_string)

    def dispatch_ebnf(self, key_string: GrammarKey) -> Any:
        return self._dispatch("grammar", key_string)

    def dispatch_structural_tag(self, key_string: GrammarKey) -> Any:
        return self._dispatch("structural_tag", key_string)

    def compile_framed_grammar(self, grammar: CompiledConstraint, frame: Any) -> Any:
        """For the reasoning formats whose answer is a message of its own, between special tokens."""
        fields = grammar.fields
        if "json" in fields:
            schema = json.loads(fields["json"]) if isinstance(fields["json"], str) else fields["json"]
            content = {"type": "json_schema", "json_schema": schema}
        elif "regex" in fields:
            content = {"type": "regex", "pattern": fields["regex"]}
        elif "grammar" in fields:
            content = {"type": "grammar", "grammar": fields["grammar"]}
        else:
            return InvalidGrammarObject("this reasoning parser takes only a schema, a regex or a grammar")
        return self._compile({"structural_tag": frame(content)}, grammar.arguments)

    def _dispatch(self, kind: str, key: GrammarKey) -> Any:
        compiled, key.compiled = key.compiled, None  # SGLang's cache keeps the key.
        saved = None if compiled is None else base64.b64decode(compiled, validate=True)
        return self._compile(fields_for(kind, str(key)), key.arguments, saved)

    def _compile(self, fields: dict[str, Any], arguments: dict[str, Any], saved: bytes | None = None) -> Any:
        """SGLang turns any other exception into a 400 too, but does not cache that."""
        # Its failure must not be cached, since a damaged one can have the key of a whole one.
        grammar = None if saved is None else Grammar.from_bytes(saved, limits=server_settings().limits)
        try:
            decision = decide_on(fields, arguments, self._whitespace)
            grammar = grammar or decision.compile()
            assert grammar is not None
            # What the first mask needs is computed here, rather than in the scheduler's loop.
            compute_first_mask(Matcher(grammar, self._vocab))
        except GrammarError as error:
            return InvalidGrammarObject(str(error))
        compiled = CompiledConstraint(saved or grammar.to_bytes(), self._vocab, decision, fields, arguments)
        compiled.loaded = grammar
        return compiled


def create_backend(tokenizer: Any, vocab_size: int) -> Any:
    # Python would remember the text of each warning, and clients choose those.
    warnings.simplefilter("ignore", GrammarWarning)
    vocab = vocabulary_for_logits(tokenizer, vocab_size)
    build_encoder(vocab)
    backend, serving = Backend(vocab, server_whitespace()), get_serving()
    if not serving.reasoning_parser:
        return backend
    # SGLang does this for its own backends only.
    parser = ReasoningParser(model_type=serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
    if not parser.detector.get_think_end_token_ids(tokenizer):
        return backend
    return ReasonerGrammarBackend(
        backend, parser, tokenizer, enable_strict_thinking=serving.enable_strict_thinking
    )
