"""Lets the makers' wheel of SGLang be imported without its GPU kernels, wherever this is on the path.

A text model on a CPU calls none of them but those in `plain_kernels`. Any other would raise.
"""

import importlib.abc
import importlib.machinery
import sys
import types

from maskwright.integrations.patching import after_import

ATTENTION = "sglang.srt.layers.attention.torch_native_backend"
# The second registers operators that only a CUDA build of torch has.
ABSENT = ("sgl_kernel", "torchvision._meta_registrations")


class Kernel:
    def __init__(self, name):
        self.__name__ = name

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return Kernel(f"{self.__name__}.{name}")

    def __call__(self, *args, **kwargs):
        plain = getattr(importlib.import_module("plain_kernels"), self.__name__.rpartition(".")[2], None)
        if plain is None:
            raise NotImplementedError(f"{self.__name__} needs a GPU")
        return plain(*args, **kwargs)


class Kernels(types.ModuleType):
    __getattr__ = Kernel.__getattr__


class Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        is_absent = any(f"{name}.".startswith(f"{package}.") for package in ABSENT)
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_absent else None

    def create_module(self, spec):
        return Kernels(spec.name)

    def exec_module(self, module):
        pass


sys.meta_path.insert(0, Importer())
after_import(ATTENTION, lambda: importlib.import_module("plain_kernels").add_verify_step())
after_import("sglang.srt.layers.sampler", lambda: importlib.import_module("plain_kernels").add_seeded_noise())
