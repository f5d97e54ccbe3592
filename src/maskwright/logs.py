"""A log for what an operator must see, whatever the host has done to Python's logging.

One of vLLM's dependencies raises the root logger and its handlers to ERROR, and `dictConfig` disables every
logger that it does not name. Neither means that the operator wants to silence Maskwright. So a line is
dropped only if a level is set on one of Maskwright's own loggers.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator

# Hosts that keep their handlers off the root logger.
_HOSTS_LOGGERS = ("vllm",)


class OperatorLog:
    def __init__(self, name: str) -> None:
        self._logger = logging.getLogger(name)

    def info(self, message: str, *args: object) -> None:
        self._write(logging.INFO, message, args)

    def warning(self, message: str, *args: object) -> None:
        self._write(logging.WARNING, message, args)

    def exception(self, message: str, *args: object) -> None:
        self._write(logging.ERROR, message, args)

    def _write(self, level: int, message: str, args: tuple[object, ...]) -> None:
        logger = self._logger
        if level < (logger.level or logging.getLogger("maskwright").level):
            return
        file, line, function, _ = logger.findCaller(stacklevel=3)
        error = sys.exc_info() if level == logging.ERROR else None
        record = logger.makeRecord(logger.name, level, file, line, message, args, error, function)
        if logger.filter(record):
            for handler in self._handlers_for(level):
                handler.handle(record)

    def _handlers_for(self, level: int) -> list[logging.Handler]:
        """Our logger's handlers that accept this level, or else the host's, or else standard error."""
        for logger in (self._logger, *map(logging.getLogger, _HOSTS_LOGGERS)):
            if willing := [handler for handler in _handlers_of(logger) if level >= handler.level]:
                return willing
        return [logging.StreamHandler()]


def _handlers_of(logger: logging.Logger) -> Iterator[logging.Handler]:
    yield from (handler for handler in logger.handlers if not isinstance(handler, logging.NullHandler))
    if logger.propagate and logger.parent:
        yield from _handlers_of(logger.parent)
