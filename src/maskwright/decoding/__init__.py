"""Running a model under a constraint: sampling with recovery, beam search and batching."""

from maskwright.decoding.decoder import Decoder, Model
from maskwright.decoding.job import Job
from maskwright.decoding.one_call import generate
from maskwright.decoding.options import Options
from maskwright.decoding.results import GenerationError, Recovery, Result

__all__ = ["Decoder", "GenerationError", "Job", "Model", "Options", "Recovery", "Result", "generate"]
