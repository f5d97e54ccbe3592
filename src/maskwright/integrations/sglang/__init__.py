"""The `maskwright` grammar backend for SGLang, which loads it through an entry point.

The rules for requests are in `maskwright.request`, and this adapter only carries them. SGLang has a registry
of backends, and `backend` implements its contract. But a backend never sees a request, so the rest wraps
private functions: `front_end` and `tool_calls` where requests are taken, `scheduler` for budgets and refused
tokens, and `endings` for stop strings and finish reasons. `startup` applies them if the backend is chosen.

`algorithm` is the speculative algorithm, and `worker` and `verify` run its steps.
"""

from __future__ import annotations

from maskwright.integrations.sglang.startup import problems, register

__all__ = ["problems", "register"]
