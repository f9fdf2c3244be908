"""The one fitted state, and everything that reads it."""
