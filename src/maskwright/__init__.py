"""Maskwright turns constraints into token masks, so that a model can only write valid output."""
