"""What the guard learns of its host when the app starts, and what it tells the operator then."""

from __future__ import annotations

import os
from typing import Any

from maskwright.guard.bodies import Scope
from maskwright.guard.reports import log
from maskwright.guard.settings import GuardSettings


def is_vllm_without_keys(scope: Scope) -> bool:
    arguments = _vllm_arguments(scope)
    return hasattr(arguments, "api_key") and not any(arguments.api_key or [os.environ.get("VLLM_API_KEY")])


def announce(settings: GuardSettings, *, has_siblings: bool) -> None:
    log.info(
        "Maskwright's guard is in %s mode: it reports a client with %d unique constraints in %g seconds, "
        "and %s. Quotas are %s.",
        settings.mode,
        settings.report_floor,
        settings.window_seconds,
        "refuses requests past a quota" if settings.mode == "enforce" else "refuses no request for a quota",
        "shared through Redis" if settings.redis_url else "counted by this process alone",
    )
    if not settings.redis_url and has_siblings:
        log.warning(
            "Quotas are not shared: this server runs several processes, and each allows a whole quota and "
            "reports only what it sees itself. Set MASKWRIGHT_GUARD_REDIS_URL to share them."
        )


def has_sibling_processes(scope: Scope) -> bool:
    # SGLang sets PROMETHEUS_MULTIPROC_DIR even with one server, since its scheduler is another process.
    if getattr(scope.get("app"), "is_single_tokenizer_mode", False):
        return False
    arguments = _vllm_arguments(scope)
    # With `--data-parallel-rank`, each rank has its own API server behind an external load balancer.
    is_one_of_ranks = getattr(arguments, "data_parallel_rank", None) is not None
    is_one_of_servers = (getattr(arguments, "api_server_count", None) or 1) > 1
    return is_one_of_ranks or is_one_of_servers or "PROMETHEUS_MULTIPROC_DIR" in os.environ


def _vllm_arguments(scope: Scope) -> Any:
    """vLLM keeps its parsed command line on the app. For any other app this is `None`."""
    return getattr(getattr(scope.get("app"), "state", None), "args", None)
