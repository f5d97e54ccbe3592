"""Parsers from each kind of constraint to the grammar IR. They know nothing of vocabularies."""
