"""Reads a user's own model from its file. See docs/importing.md."""

from shunlu.learning.importing.reading import read_model
from shunlu.learning.importing.sampling import sample_rows

__all__ = ["read_model", "sample_rows"]
