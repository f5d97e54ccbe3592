"""The `maskwright` structured-output backend for vLLM, which loads it through entry points."""

from __future__ import annotations

from maskwright.integrations.vllm import seams

__all__ = ["register", "register_early"]


def register() -> None:
    """Make `maskwright` a backend name in this process. Nothing else changes until a config chooses it."""
    seams.offer_backend()
    seams.watch_processes()


def register_early() -> None:
    """Offer the name while vLLM is being imported: `LLM` checks its config before it calls `register`.

    Only platform plugins run that soon. Returning `None` tells vLLM that this one selects no platform.
    """
    seams.offer_backend()
