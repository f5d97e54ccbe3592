"""The native core. Private: use `Grammar`, `Vocabulary` and `Matcher`."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, overload

from maskwright.ir.nodes import Node, Rule
from maskwright.limits import Work

class Prelude:
    """Nodes that are written once, for many tables to begin with. The core skips any that go unused."""

    def __init__(self, shared: Iterable[Node]) -> None: ...

def flatten(root: Node, prelude: Prelude | None) -> tuple[bytes, int]:
    """The table of the graph under `root`, and the number of its records."""

class Builder:
    """Makes nodes in their simplest form, and interns them: equal parts are the same object.

    Every operand must come from this builder. It is for one compile, on one thread.
    """

    def __init__(self, work: Work, *, ordered: bool = False) -> None:
        """If `ordered`, it rewrites no node: to a backtracking matcher, `a|ab` is not `ab|a`."""
    @property
    def work(self) -> Work: ...
    @property
    def is_ordered(self) -> bool: ...
    @property
    def shortest(self) -> Mapping[Node, int]:
        """A lower bound on each node's length, which is 0 exactly when it matches the empty text."""
    @property
    def open(self) -> Set[Node]:
        """The nodes that hold a part whose meaning depends on what is around it."""
    def adopt(self, node: Node, shortest: int, *, is_open: bool = False) -> Node:
        """Take in a node that is made elsewhere, and is never looked into."""
    def chars(self, ranges: tuple[tuple[int, int], ...]) -> Node: ...
    def text(self, text: str) -> Node: ...
    def look(self, body: Node, *, behind: bool = False, negated: bool = False) -> Node: ...
    def repeat(self, body: Node, low: int = 0, high: int | None = None) -> Node: ...
    def seq(self, items: Iterable[Node]) -> Node: ...
    def alt(self, items: Iterable[Node]) -> Node: ...
    def normalise(self, root: Rule, hidden: Iterable[Rule] = ()) -> tuple[Node, list[Rule]]:
        """The normal form of `root`, and the recursive rules that were dropped since they can never finish.

        Bodies are made of `Seq`, `Alt`, `Repeat`, `Label` and `Rule`, over leaves that come from this
        builder. The `hidden` rules lie inside such leaves, and have their bodies replaced.
        """

class Program:
    """A checked table, and its lazily built automaton for each vocabulary. Safe to share between threads."""

    def __init__(
        self,
        table: bytes,
        *,
        max_states: int,
        max_compile_work: int,
        max_step_work: int,
        max_output_depth: int,
        max_mean_work: int = ...,
        state_bytes: int,
    ) -> None:
        """Raises `GrammarError` for a malformed or left-recursive table, and `LimitError`."""
    @property
    def is_empty(self) -> bool:
        """No text matches."""
    @property
    def memory_bytes(self) -> int:
        """Native memory held now. It grows with use."""
    def matches(self, text: bytes) -> bool: ...
    def example(self) -> bytes | None:
        """A shortest text that matches, if one exists that needs no token reference."""

class Vocabulary:
    """The token trie, and the byte-bounded cache of masks that all grammars share."""

    def __init__(
        self, tokens: Sequence[bytes | None], special_tokens: Mapping[str, int], cache_bytes: int
    ) -> None:
        """An empty token is never allowed."""
    def set_cache_bytes(self, limit: int) -> None: ...
    def stats(self) -> dict[str, int]:
        """`index_bytes`, `cache_bytes`, `hits`, `misses`, `evictions`, `trie_nodes` and `nodes_walked`."""
    def can_extend(self, prefix: bytes) -> bool:
        """Some token starts with `prefix` and is longer."""
    def tokenize(self, text: bytes) -> list[int] | None:
        """The fewest tokens that make up `text`."""

class Matcher:
    """One output's place in a grammar. Safe to share between threads: each call sees one state."""

    @overload
    def __init__(self, other: Matcher, /) -> None: ...
    @overload
    def __init__(
        self,
        program: Program,
        vocabulary: Vocabulary,
        eos_token_ids: Sequence[int],
        max_tokens: int | None,
        banned_token_ids: Sequence[int],
        allowed_token_ids: Sequence[int] | None,
        label_tokens: dict[tuple[int, ...], dict[int, int]] = ...,
    ) -> None:
        """`label_tokens` maps a label's code points to its tokens, each keyed by its offset in characters."""
    def fill_bitmask(self, bitmask: Any, row: int = 0) -> None:
        """Write the allowed tokens to a row. Once finished, only end tokens are allowed."""
    def accept(self, token_id: int) -> bool:
        """Advance by a token. `False` leaves the matcher unchanged; an unknown id is refused too."""
    def accept_bytes(self, data: bytes) -> bool:
        """Advance by all of `data` or none. It is one step for `rollback`, and costs no budget."""
    def validate(self, token_ids: Sequence[int]) -> int:
        """The length of the prefix that `accept` would take."""
    def rollback(self, steps: int = 1) -> None:
        """Undo that many steps; more than were taken raises `ValueError`."""
    def prefetch(self) -> None:
        """Have a worker compute the next mask and, the first time for a grammar, likely later ones."""
    def forced_bytes(self) -> bytes:
        """The bytes that every completion starts with."""
    @property
    def is_complete(self) -> bool: ...
    @property
    def is_finished(self) -> bool: ...
    @property
    def num_steps(self) -> int: ...
    @property
    def tokens_left(self) -> int | None: ...
    @property
    def closed_by_budget(self) -> bool:
        """Some token so far was accepted where the budget had taken a token out of the mask."""

class DraftMemory:
    """What drafts have learnt of one model's layout and key order, in 256 KB. It never holds a value."""

    def __init__(self) -> None: ...

class DraftContext:
    """What one output's drafts may copy from, and how far they have followed it. One thread at a time."""

    def __init__(self, vocabulary: Vocabulary, prompt: Iterable[int], memory: DraftMemory) -> None: ...
    def extend(self, token_ids: Iterable[int]) -> None:
        """Add text to copy from that the matcher never takes, such as a thought before the match."""

def draft(
    matchers: Sequence[Matcher | None],
    contexts: Sequence[DraftContext | None],
    max_tokens: int,
    min_confidence: float,
) -> list[tuple[list[int], list[float]]]:
    """The tokens and confidences of each matcher's draft, made on all cores without the GIL."""

def history(matcher: Matcher) -> list[int | bytes]:
    """Each step so far: a token id, or the data of `accept_bytes`."""

def valid_length(matcher: Matcher, data: bytes) -> int:
    """How many bytes of `data` the grammar allows from here."""

def next_bytes(matcher: Matcher) -> bytes:
    """Each byte that the grammar allows next."""

def budget_narrows_mask(matcher: Matcher) -> bool:
    """Whether the budget takes a token out of the next mask, so that any token sets `closed_by_budget`."""

def open_labels(matcher: Matcher) -> list[list[int]]:
    """The tags of the open `Label`s, outermost first, for up to 64 of the ways to go on."""

def fill_bitmasks(
    matchers: Sequence[Matcher | None],
    bitmask: Any,
    rows: Sequence[int] | None = None,
    drafts: Sequence[Sequence[int]] | None = None,
) -> None:
    """Fill row `rows[i]` (by default `i`) from `matchers[i]`, without the GIL. `None` allows everything.

    With `drafts`, which needs `rows`, the next `len(drafts[i])` rows get the masks after each draft token;
    from the first refused draft on they repeat the last mask. No matcher changes. If one passes a limit its
    rows are zeroed, the others are filled, and the `LimitError` raised lists the failed `i` as `indices`.
    """

def apply_bitmask(
    logits: Any, bitmask: Any, rows: Sequence[int] | None = None, portable: bool = False
) -> None:
    """Both are 2-D and on the CPU; int16 logits are read as bfloat16."""

def set_thread_count(count: int) -> None:
    """Threads that a batch may use, the caller's included; 0 is every core that the process may use."""

def thread_count() -> int: ...
def prepare_blocks_at_leisure() -> None:
    """With one core, get memory ready now, so that the next request need not wait for it."""

def trim_heap() -> None:
    """Give the system the free pages of the C library's heap."""

def dump_program(source: Program | Matcher) -> str:
    """The grammar's nodes, one to a line. A matcher gives them as they were built for its vocabulary.

    The dumps are for reading, and may change in any release. `docs/architecture.md` explains them.
    """

def dump_state(matcher: Matcher) -> str:
    """The heads that can take the next byte, and the stacks under them."""

def dump_mask(matcher: Matcher) -> str:
    """The parts of the state's mask, before end tokens, bans and the budget. It is computed if need be."""
