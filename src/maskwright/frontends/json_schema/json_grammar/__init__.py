"""Writes shapes as grammar nodes. All narrowing happens here, after the logic is done."""
