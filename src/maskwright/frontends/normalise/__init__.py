"""Rewrites a grammar so that how it was written has no cost."""
