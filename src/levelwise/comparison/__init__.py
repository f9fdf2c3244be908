"""Which scheme predicts best on the user's own table."""

from levelwise.comparison.trial import compare

__all__ = ["compare"]
