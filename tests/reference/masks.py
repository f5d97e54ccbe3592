"""Reads a matcher's mask as a set."""

import numpy as np

import maskwright as mw


def ids_in(row):
    return set(np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist())


def allowed(matcher, vocab):
    bitmask = mw.allocate_bitmask(1, vocab.size)
    matcher.fill_bitmask(bitmask, 0)
    return ids_in(bitmask[0])
