"""Builds the grammar of the JSON texts of a schema's shapes. `builder` is the place to start.

All narrowing happens here, after `algebra` has resolved every negation.
"""
