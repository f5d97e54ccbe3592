"""Offers the backend's name in each process, and patches vLLM once a config chooses it."""

from __future__ import annotations

import copy
import functools
import inspect
import os
import sys
from typing import Any

from maskwright.integrations.patching import Patches, add_choice, after_import, find, wrap
from maskwright.integrations.vllm import (
    drafts,
    engine_core,
    front_end,
    outputs,
    routes,
    scheduling,
    versions,
    worker,
)
from maskwright.integrations.vllm.common import (
    BACKEND,
    HOST,
    apply_patches,
    apply_patches_that_fit,
    installed_series,
    installed_version,
    is_chosen,
    server_settings,
    unsupported,
    vocabulary_of,
)
from maskwright.request.settings import ServingSettings
from maskwright.version import __version__

_CONFIG = "vllm.config.structured_outputs"
# Variables that no engine reads, and that may hold a secret.
_STAYING_BEHIND = ("MASKWRIGHT_GUARD_", "MASKWRIGHT_API_KEYS")


@functools.cache
def offer_backend() -> None:
    after_import(_CONFIG, _widen_config)


def _offer_drafts() -> None:
    """An older vLLM has no registry, which matters only to those who ask for the method."""
    if register := getattr(sys.modules[drafts.REGISTRY], "register_speculative_method", None):
        register(BACKEND, f"{__package__}.speculator_config.DraftsConfig")


def _widen_config() -> None:
    try:
        config = sys.modules[_CONFIG].StructuredOutputsConfig
        # If it is defined yet, it holds a copy of the old validator.
        outer = getattr(sys.modules.get("vllm.config.vllm"), "VllmConfig", None)
        add_choice(config, "backend", BACKEND, activate, outer)
        config.__reduce_ex__ = _pack_config
    except (AttributeError, KeyError) as error:
        HOST.logger.warning("%s", unsupported(f"its config has changed ({error!r})"))


def _pack_config(config: Any, protocol: int) -> Any:
    """Other processes get the config by pickle. Under Ray they have neither our variables nor our plugin."""
    if config.backend != BACKEND:
        return object.__reduce_ex__(config, protocol)
    variables = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("MASKWRIGHT_") and not name.startswith(_STAYING_BEHIND)
    }
    return _unpack_config, (type(config), variables), vars(config)


def _unpack_config(config_class: Any, variables: dict[str, str]) -> Any:
    for name, value in variables.items():
        os.environ.setdefault(name, value)
    offer_backend()
    watch_processes()
    return config_class.__new__(config_class)


@functools.cache
def watch_processes() -> None:
    """A pickled config runs no validator, so each part of vLLM that is handed one looks at it again."""
    after_import(drafts.REGISTRY, _offer_drafts)
    for path, wrapper in {
        "vllm.engine.arg_utils:EngineArgs.create_speculative_config": _choose_drafts,
        "vllm.v1.engine.async_llm:AsyncLLM.__init__": _start_server,
        "vllm.v1.engine.input_processor:InputProcessor.__init__": _start_front_end,
        "vllm.v1.utils:RustFrontendProcessManager.__init__": _start_rust_front_end,
        f"{scheduling.MANAGER}.__init__": _start_engine,
        "vllm.v1.worker.worker_base:WorkerBase.__init__": _start_worker,
    }.items():
        after_import(path.partition(":")[0], functools.partial(_watch, path, wrapper))


def _watch(path: str, wrapper: Any) -> None:
    try:
        wrap(path, wrapper)
    except AttributeError as error:
        HOST.logger.warning("Maskwright cannot watch the start of %s: %s", path, error)


def _choose_drafts(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
    if BACKEND in (getattr(self, "spec_method", None), (self.speculative_config or {}).get("method")):
        _activate_drafts(drafts.patches)
        self.structured_outputs_config = config = copy.copy(self.structured_outputs_config)
        if config.backend not in ("auto", BACKEND):
            raise ValueError(
                f"the speculative method {BACKEND} drafts from the backend of that name, and not from "
                f"{config.backend}; drop `backend` from --structured-outputs-config"
            )
        config.backend = BACKEND
        activate()
    return original(self, *args, **kwargs)


def _activate_drafts(patches: Patches) -> None:
    if installed_series() < versions.DRAFTS_FROM:
        why = f"it needs {versions.name_of(versions.DRAFTS_FROM)} or later"
    else:
        why = "; ".join(patches.mismatches())
    if why:
        raise ValueError(
            f"the speculative method {BACKEND} cannot run on this vLLM, {installed_version()}: {why}. "
            f"Install vllm=={versions.name_of(versions.NEWEST)}.*, or drop --speculative-config"
        )
    apply_patches(patches)


def _start_server(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
    original(self, *args, **kwargs)
    if is_chosen(self.vllm_config):
        routes.start(self)
    else:
        apply_patches_that_fit(routes.other_backend_patches)


def _start_front_end(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
    original(self, *args, **kwargs)
    if is_chosen(self.vllm_config):
        activate()


def _start_rust_front_end(original: Any, *args: Any, **kwargs: Any) -> None:
    """It knows only vLLM's own names. Whichever it then picks, the engine core takes the request as ours."""
    call = inspect.signature(original).bind(*args, **kwargs)
    command_line: Any = call.arguments.get("args")
    config = getattr(command_line, "structured_outputs_config", None)
    if config is not None and config.backend == BACKEND:
        call.arguments["args"] = command_line = copy.copy(command_line)
        command_line.structured_outputs_config = copy.copy(config)
        command_line.structured_outputs_config.backend = "xgrammar"
        HOST.logger.warning("Maskwright on vLLM %s: %s", installed_version(), versions.RUST_CAVEAT)
    original(*call.args, **call.kwargs)


def _start_engine(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
    original(self, *args, **kwargs)
    if is_chosen(self.vllm_config):
        activate()
        vocabulary_of(getattr(self, "tokenizer", None), self.vllm_config.model_config.get_vocab_size())
    if drafts.is_drafting(self.vllm_config):
        _activate_drafts(drafts.patches)


def _start_worker(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
    original(self, *args, **kwargs)
    if is_chosen(self.vllm_config) and self.vllm_config.device_config.device_type == "cpu":
        apply_patches_that_fit(worker.cpu_patches)
    if drafts.is_drafting(self.vllm_config):
        _activate_drafts(drafts.patches)
        _activate_drafts(drafts.worker_patches)


def _needed_patches() -> list[Patches]:
    """Offline, the front end and the engine core can share a process, so each process gets both parts."""
    if versions.is_too_old(installed_version()):
        raise ValueError(unsupported(f"the oldest that it supports is {versions.name_of(versions.OLDEST)}"))
    return [front_end.patches, outputs.patches, engine_core.patches, *scheduling.patches_for_release()]


@functools.cache
def activate() -> None:
    """Raises `ValueError` if this vLLM does not fit, or a variable is wrong: that must stop the start."""
    patches = _needed_patches()
    server_settings()
    apply_patches(*patches)
    grammar_class = find("vllm.v1.structured_output.backend_types:StructuredOutputGrammar")
    grammar_class.register(engine_core.VllmGrammar)
    HOST.logger.info("Maskwright %s is the backend for structured outputs", __version__)
    for caveat in versions.caveats(installed_version()):
        HOST.logger.warning("Maskwright on vLLM %s: %s", installed_version(), caveat)


def problems() -> list[str]:
    """Why the backend cannot run on the installed vLLM; nothing if it can. This imports most of vLLM."""
    try:
        groups = [*_needed_patches(), routes.patches]
        ServingSettings.from_environment(HOST)
    except ValueError as error:
        return [str(error)]
    return [mismatch for group in groups for mismatch in group.mismatches()]
