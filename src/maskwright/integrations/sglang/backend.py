"""SGLang's `BaseGrammarBackend`: compiles a constraint's text, on a thread of the scheduler's process."""

from __future__ import annotations

import json
import warnings
from typing import Any

from sglang.srt.constrained.base_grammar_backend import BaseGrammarBackend, InvalidGrammarObject
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_serving

from maskwright.engine.matcher import Matcher
from maskwright.errors import GrammarError, GrammarWarning
from maskwright.integrations.sglang.common import HOST, server_settings
from maskwright.integrations.sglang.grammars import CompiledConstraint, SglangGrammar
from maskwright.request.fields import read_parameters
from maskwright.request.policy import decide
from maskwright.vocabulary import Vocabulary
from maskwright.vocabulary.vocabulary import build_encoder, vocabulary_for_logits

# SGLang's word for any JSON value.
_ANY_JSON = "$$ANY$$"


class GrammarKey(str):
    """A constraint's text with our arguments from its request, so that SGLang's cache tells them apart."""

    arguments: dict[str, Any]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GrammarKey) and str.__eq__(self, other) and self.arguments == other.arguments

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
        schema = {} if str(key_string) == _ANY_JSON else str(key_string)
        return self._compile({"json": schema}, key_string.arguments)

    def dispatch_regex(self, key_string: GrammarKey) -> Any:
        return self._compile({"regex": str(key_string)}, key_string.arguments)

    def dispatch_ebnf(self, key_string: GrammarKey) -> Any:
        # The front end sends `structured_outputs` this way. No grammar starts with a brace.
        fields = json.loads(key_string) if key_string.startswith("{") else {"grammar": str(key_string)}
        return self._compile(fields, key_string.arguments)

    def dispatch_structural_tag(self, key_string: GrammarKey) -> Any:
        return self._compile({"structural_tag": str(key_string)}, key_string.arguments)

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

    def _compile(self, fields: dict[str, Any], arguments: dict[str, Any]) -> Any:
        """SGLang turns any other exception into a 400 too, but does not cache that."""
        try:
            decision = decide(read_parameters(fields, arguments, HOST), server_settings(), self._whitespace)
            grammar = decision.compile()
            assert grammar is not None
            # What the first mask needs is computed here, rather than in the scheduler's loop.
            Matcher(grammar, self._vocab).prefetch()
        except GrammarError as error:
            return InvalidGrammarObject(str(error))
        return CompiledConstraint(grammar.to_bytes(), self._vocab, decision, fields, arguments)


def create_backend(tokenizer: Any, vocab_size: int) -> Any:
    # Python would remember the text of each warning, and clients choose those.
    warnings.simplefilter("ignore", GrammarWarning)
    vocab = vocabulary_for_logits(tokenizer, vocab_size)
    build_encoder(vocab)
    backend, serving = Backend(vocab, _server_whitespace()), get_serving()
    if not serving.reasoning_parser:
        return backend
    # SGLang does this for its own backends only.
    parser = ReasoningParser(model_type=serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
    if not parser.detector.get_think_end_token_ids(tokenizer):
        return backend
    return ReasonerGrammarBackend(
        backend, parser, tokenizer, enable_strict_thinking=serving.enable_strict_thinking
    )


def _server_whitespace() -> dict[str, Any]:
    """SGLang's own flags for the white space in JSON, as options of a schema."""
    serving = get_serving()
    if serving.constrained_json_disable_any_whitespace:
        return {"whitespace": "compact"}
    if (most := serving.constrained_json_max_whitespace_cnt) is not None:
        return {"whitespace_pattern": rf"[ \t\n\r]{{0,{most}}}"}
    pattern = serving.constrained_json_whitespace_pattern
    return {} if pattern is None else {"whitespace_pattern": pattern}
