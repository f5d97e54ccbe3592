"""Each engine behind one interface, through its fastest calls, on Llama's vocabulary.

Making an engine loads the vocabulary. `compile(kind, source)` takes source text (a choice is a JSON list),
and `start(compiled)` gives a `Run` whose calls go straight to native code and write to `engine.mask`.
"""

import json
import re
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from benchmarks import llama

WORDS = (llama.SIZE + 31) // 32


class Run(NamedTuple):
    matcher: Any
    fill: Callable[[], Any]
    accept: Callable[[int], Any]


class Engine:
    modules = ()
    kinds = ("json_schema", "regex", "choice", "gbnf", "lark")
    max_tokens = None
    """The budget of the runs that start from now on. Only Maskwright keeps to one."""

    def __init__(self):
        self.bitmask = np.zeros((1, WORDS), np.int32)
        self.mask = self.bitmask[0]

    @classmethod
    def import_modules(cls):
        """Apart from loading, so that import time and memory are not charged to the vocabulary."""
        for module in cls.modules:
            import_module(module)

    def can_end(self, run):
        return bool(self.mask[llama.END // 32] >> (llama.END % 32) & 1)

    def walks(self):
        """Full walks of the vocabulary so far, if the engine counts them."""
        return None


class Maskwright(Engine):
    modules = ("maskwright.engine.matcher", "maskwright.frontends.gbnf", "maskwright.frontends.lark")

    def __init__(self):
        import maskwright as mw

        super().__init__()
        warnings.simplefilter("ignore", mw.GrammarWarning)
        self.mw = mw
        self.vocab = llama.load_vocabulary()

    def compile(self, kind, source):
        return getattr(self.mw.Grammar, f"from_{kind}")(json.loads(source) if kind == "choice" else source)

    def start(self, compiled):
        matcher = self.mw.Matcher(compiled, self.vocab, max_tokens=self.max_tokens)
        return Run(matcher, partial(matcher.fill_bitmask, self.bitmask, 0), matcher.accept)

    def batch_fill(self, matchers, bitmask, threads):
        if self.mw.thread_count() != threads:
            self.mw.set_thread_count(threads)
        return partial(self.mw.fill_bitmasks, matchers, bitmask)

    def walks(self):
        stats = self.vocab._native.stats()
        return stats["nodes_walked"] / stats["trie_nodes"]


class MaskwrightForWriting(Maskwright):
    """As servers compile a schema. It refuses the instances that have undeclared keys."""

    kinds = ("json_schema",)

    def compile(self, kind, source):
        return self.mw.Grammar.from_json_schema(source, for_writing=True)


class Llguidance(Engine):
    modules = ("llguidance",)

    def __init__(self):
        import llguidance

        super().__init__()
        self.llg = llguidance
        self.executors = {}
        self.tokenizer = llguidance.LLTokenizer.from_tiktoken(
            encoder=llama.load_ranks(),
            special_tokens=llama.SPECIAL_TOKENS,
            pattern=llama.PATTERN,
            eos_token=llama.END,
            n_vocab=llama.SIZE,
        )
        self.target = (self.mask.ctypes.data, self.mask.nbytes)

    def compile(self, kind, source):
        matcher = self.llg.LLMatcher(self.tokenizer, self.llg.grammar_from(kind, source), log_level=0)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        return matcher

    def start(self, compiled):
        matcher = compiled.deep_copy()
        return Run(matcher, partial(matcher.unsafe_compute_mask_ptr, *self.target), matcher.consume_token)

    def batch_fill(self, matchers, bitmask, threads):
        if threads not in self.executors:
            self.executors[threads] = self.llg.LLExecutor(threads)
        rows = [(matcher, row) for row, matcher in enumerate(matchers)]
        fill = self.executors[threads].unsafe_compute_mask_ptr
        address = bitmask.ctypes.data
        return lambda: fill(rows, address, WORDS * 4, len(bitmask))  # The closure keeps the array alive.


class Xgrammar(Engine):
    modules = ("xgrammar",)
    dynamic = False

    def __init__(self):
        import torch
        import xgrammar

        super().__init__()
        self.xgr = xgrammar
        self.from_numpy = torch.from_numpy
        self.tensor = torch.from_numpy(self.bitmask)
        self.fillers = {}
        # It takes an empty token for a special one.
        tokens = [*llama.load_ranks(), *[b""] * len(llama.SPECIAL_TOKENS)]
        info = xgrammar.TokenizerInfo(tokens, vocab_size=llama.SIZE, stop_token_ids=[llama.END])
        self.compiler = xgrammar.GrammarCompiler(info, max_threads=1, enable_dynamic_compilation=self.dynamic)

    def compile(self, kind, source):
        if kind == "json_schema":
            return self.compiler.compile_json_schema(source, strict_mode=False)
        if kind == "choice":
            options = (json.dumps(option, ensure_ascii=False) for option in json.loads(source))
            return self.compiler.compile_grammar("root ::= " + " | ".join(options))
        return getattr(self.compiler, "compile_grammar" if kind == "gbnf" else f"compile_{kind}")(source)

    def start(self, compiled):
        handle = self.xgr.GrammarMatcher(compiled)._handle
        accept = handle.accept_token
        fill = partial(handle.fill_next_token_bitmask, self.tensor, 0, False)
        return Run(handle, fill, lambda token: accept(token, False))

    def batch_fill(self, matchers, bitmask, threads):
        if threads not in self.fillers:
            self.fillers[threads] = self.xgr.BatchGrammarMatcher(threads)
        fill = self.fillers[threads]._handle.batch_fill_next_token_bitmask
        return partial(fill, matchers, self.from_numpy(bitmask), None, False)


class XgrammarDynamic(Xgrammar):
    dynamic = True


class Glrmask(Engine):
    modules = ("glrmask",)
    kinds = ("json_schema", "lark")

    def __init__(self):
        import glrmask

        super().__init__()
        self.grammar = glrmask.Grammar
        self.vocab = glrmask.Vocab.from_dict(llama.load_ranks())

    def compile(self, kind, source):
        read = self.grammar.from_lark if kind == "lark" else self.grammar.from_json_schema
        return read(source).compile(self.vocab)

    def start(self, compiled):
        state = compiled.start()
        return Run(state, partial(state.fill_mask, self.mask), state.commit_token)

    def can_end(self, run):
        return run.matcher.is_accepting()  # It has no end token of its own.


class OutlinesCore(Engine):
    modules = ("outlines_core",)
    kinds = ("regex", "choice")

    def __init__(self):
        import outlines_core

        super().__init__()
        self.core = outlines_core
        self.vocab = outlines_core.Vocabulary(
            llama.END, {text: [i] for text, i in llama.load_ranks().items()}
        )
        self.target = (self.mask.ctypes.data, WORDS, 4)

    def compile(self, kind, source):
        if kind == "choice":
            source = "|".join(re.escape(option) for option in json.loads(source))
        return self.core.Index(source, self.vocab)

    def start(self, compiled):
        guide = self.core.Guide(compiled)
        advance = guide.advance
        return Run(guide, partial(guide.write_mask_into, *self.target), lambda token: advance(token, False))


ENGINES = {
    "maskwright": Maskwright,
    "maskwright-writing": MaskwrightForWriting,
    "llguidance": Llguidance,
    "xgrammar": Xgrammar,
    "xgrammar-dynamic": XgrammarDynamic,
    "glrmask": Glrmask,
    "outlines-core": OutlinesCore,
}
