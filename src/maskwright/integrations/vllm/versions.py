"""Which releases of vLLM the plugin knows, and what each lacks. It does not import vLLM."""

from __future__ import annotations

import re

Series = tuple[int, int]

OLDEST: Series = (0, 26)
FULL_FROM: Series = (0, 33)
DRAFTS_FROM: Series = (0, 36)
NEWEST: Series = (0, 36)

# What the releases lack from the first one given until the second, which has it.
_LACKS: dict[tuple[Series, Series], str] = {
    (OLDEST, (0, 27)): "with async scheduling or pipeline parallelism, a refused token fails its request and "
    "is not sampled again",
    (OLDEST, (0, 29)): "a request that fails through no fault of its client gets a bare 500; the log has the "
    "reason",
    (OLDEST, (0, 31)): "beside a strict tool with `tool_choice` auto, vLLM drops the request's own "
    "constraint",
    ((0, 29), (0, 32)): "a stream of `/v1/messages` that the budget closed ends with the `stop_sequence` "
    "`closed_by_budget`, and not with `max_tokens`",
    (OLDEST, (0, 33)): "while a model reasons, the start of a tool call that the constraint forbids is not "
    "masked",
}
RUST_CAVEAT = (
    "with the Rust front end, Maskwright runs in the engine core alone: there is no guard and no metric of "
    "ours, and a `stop` string can cut a match short"
)


def series_of(version: str) -> Series | None:
    """`None` for a build from a checkout without tags, which calls itself `dev` or `0.1.dev`."""
    match = re.match(r"(\d+)\.(\d+)(?!\.dev)", version)
    return (int(match[1]), int(match[2])) if match else None


def is_too_old(version: str) -> bool:
    return (series_of(version) or NEWEST) < OLDEST


def caveats(version: str) -> list[str]:
    """What an operator should know about running on this release. Empty if it is supported in full."""
    series = series_of(version)
    if series is None or series > NEWEST:
        return [f"it has not been tried (the newest that has is {name_of(NEWEST)}), but its interfaces match"]
    return [lack for (first, mended), lack in _LACKS.items() if first <= series < mended]


def name_of(series: Series) -> str:
    return ".".join(map(str, series))
