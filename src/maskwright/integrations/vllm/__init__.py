"""The `maskwright` structured-output backend for vLLM, which loads it through entry points.

The rules for requests are in `maskwright.request`, and this adapter only carries them. vLLM has no registry
of backends, so it wraps private functions, in modules for each process:

- Where requests are taken and answered: `routes`, `tool_calls`, `front_end` and `outputs`.
- Where they are scheduled: `engine_core`. It gets each request's decision through `admitted`.
  `drafts` is the speculative method, which vLLM knows as `speculator_config` and `speculator`.
- Where the model runs: `worker`.

`startup` applies the wrappers. `scheduling` and `versions` hold what differs between vLLM's releases.
"""

from __future__ import annotations

from maskwright.integrations.vllm import startup

__all__ = ["register", "register_early"]


def register() -> None:
    """Make `maskwright` a backend name in this process. Nothing else changes until a config chooses it."""
    startup.offer_backend()
    startup.watch_processes()


def register_early() -> None:
    """Offer the name while vLLM is being imported: `LLM` checks its config before it calls `register`.

    Only platform plugins run that soon. Returning `None` tells vLLM that this one selects no platform.
    """
    startup.offer_backend()
