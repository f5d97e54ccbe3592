"""Schedulers for `--scheduler-cls` that hand the worker a wrong mask, so that it samples a refused token.

They do so only while the file named by `FAULT_SWITCH` exists, which no request can bring about.
"""

import os
import random

from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.scheduler import Scheduler


class _WrongMasks:
    dice = random.Random(0)

    def get_grammar_bitmask(self, scheduler_output):
        masks = super().get_grammar_bitmask(scheduler_output)
        if masks is not None and os.path.exists(os.environ["FAULT_SWITCH"]):
            for row in masks.grammar_bitmask:
                if self.dice.random() < 0.15:
                    row[:] = ~row
        return masks


class Faulty(_WrongMasks, Scheduler):
    pass


class FaultyAsync(_WrongMasks, AsyncScheduler):
    pass


class EitherFaulty(Scheduler):
    """Whichever of the two the server's config calls for."""

    def __new__(cls, vllm_config, **kwargs):
        chosen = FaultyAsync if vllm_config.scheduler_config.async_scheduling else Faulty
        return chosen(vllm_config, **kwargs)
