"""What masks and drafts cost on a GPU. It needs only torch and transformers, and downloads nothing.

    python -m benchmarks.gpu [--device cuda] [--size 8b|1b|tiny]

It checks `apply_bitmask` on the device against the CPU, and fails if they differ. It times that call beside a
plain copy of the logits. Then it times a Llama with random weights as it verifies 0 to 8 drafts for each
sequence of a batch. The 8b size needs 40 GB; a batch that does not fit is left out. The model runs as in our
decoder, without CUDA graphs, so a server's small batches are quicker than these.
"""

import argparse
import inspect
import statistics
import time
from itertools import product

import numpy as np
import torch
from transformers import AutoModelForCausalLM, DynamicCache, LlamaConfig

import maskwright as mw
from benchmarks import report

SHAPE = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
SIZES = {
    "8b": (128256, 4096, 14336, 32, 32),
    "1b": (128256, 2048, 8192, 16, 32),
    "tiny": (1000, 32, 64, 1, 4),
}
BATCHES = (1, 4, 16, 32, 64, 128, 256)
DRAFTS = range(9)
CONTEXT = 256
# The larger batches are left out once the model has run for this long.
MODEL_SECONDS = 420


def seconds_of(call, device, repeats):
    """The median, with the wait for the device. The first call, which may load kernels, is not counted."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        call()
        torch.get_device_module(device).synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def random_bitmask(rows, tokens):
    shape = mw.allocate_bitmask(rows, tokens).shape
    return np.random.default_rng(0).integers(-(2**31), 2**31, shape, dtype=np.int32)


def check_masks(device, tokens):
    """Returns how many cases were compared."""
    dtypes = (torch.float32, torch.float16, torch.bfloat16)
    cases = list(product(dtypes, (tokens - 5, tokens, tokens + 64), (None, [3, 0]), (False, True)))
    bitmask = random_bitmask(5, tokens)
    for dtype, width, rows, is_on_device in cases:
        expected = torch.randn(5, width).to(dtype)
        # Logits that need a gradient take the path for devices, even on a CPU.
        logits = expected.to(device, copy=True).requires_grad_().clone()
        mw.apply_bitmask(expected, bitmask, rows=rows)
        mw.apply_bitmask(logits, torch.from_numpy(bitmask).to(device) if is_on_device else bitmask, rows=rows)
        if not torch.equal(logits.detach().cpu(), expected):
            place = "the device" if is_on_device else "the CPU"
            raise SystemExit(
                f"apply_bitmask is wrong for {dtype}, {width} logits, rows={rows}, a mask on {place}"
            )
    return len(cases)


def time_masks(device, tokens, batch):
    logits = torch.randn(batch, tokens, device=device, dtype=torch.bfloat16)
    spare, bitmask = torch.empty_like(logits), random_bitmask(batch, tokens)
    resident = torch.from_numpy(bitmask).to(device)
    calls = (
        lambda: spare.copy_(logits),
        lambda: mw.apply_bitmask(logits, bitmask),
        lambda: mw.apply_bitmask(logits, resident),
    )
    copy, *masks = (seconds_of(call, device, 20) * 1e6 for call in calls)
    return [str(batch), copy, *masks, masks[0] / copy]


def random_model(size, device):
    shape = dict(zip(SHAPE, SIZES[size], strict=True))
    config = LlamaConfig(**shape, num_key_value_heads=shape["num_attention_heads"] // 4)
    with torch.device(device):
        dtype = torch.float32 if device.type == "cpu" else torch.bfloat16
        return AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


@torch.inference_mode()
def time_passes(model, batch):
    """The seconds of a pass with each number of drafts, and of choosing a token from every row."""
    config, cache = model.config, DynamicCache()
    shape = (batch, config.num_key_value_heads, CONTEXT, config.head_dim)
    for layer in range(config.num_hidden_layers):
        cache.update(*torch.randn(2, *shape, device=model.device, dtype=model.dtype), layer)

    # Its name depends on the version of transformers.
    cache_parameter = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"

    def verify(drafts):
        ids = torch.ones(batch, 1 + drafts, dtype=torch.long, device=model.device)
        model(input_ids=ids, **{cache_parameter: cache}).logits.argmax(-1)
        cache.crop(-1 - drafts)

    return [seconds_of(lambda drafts=drafts: verify(drafts), model.device, 3) for drafts in DRAFTS]


def print_passes(model):
    rows, deadline = [], time.monotonic() + MODEL_SECONDS
    for batch in BATCHES:
        if time.monotonic() > deadline:
            break
        try:
            plain, *drafted = time_passes(model, batch)
        except torch.OutOfMemoryError:
            break
        rows.append([str(batch), plain * 1e3, *(seconds / plain for seconds in drafted)])
    title = "A pass with drafts, against one without. Drafts pay if a pass then yields more tokens than this"
    report.print_table(title, ["Batch", "No drafts, ms", *map(str, DRAFTS[1:])], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--size", choices=SIZES, default="8b")
    args = parser.parse_args()
    device, tokens = args.device, SIZES[args.size][0]
    if not torch.get_device_module(device).is_available():
        raise SystemExit(f"torch finds no {device} device; to try the command, pass --device cpu --size tiny")

    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device
    print(f"{name}; torch {torch.__version__}")
    print(f"apply_bitmask equals the CPU's in all {check_masks(device, tokens)} cases")
    header = ["Rows", "Copy", "Mask from the CPU", "Mask on the device", "÷ copy"]
    rows = [time_masks(device, tokens, batch) for batch in BATCHES]
    report.print_table(f"µs for {tokens:,} logits a row, in bfloat16", header, rows)
    print_passes(random_model(args.size, device))


if __name__ == "__main__":
    main()
