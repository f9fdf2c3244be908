"""From a column to its distinct values, and from those to levels."""
