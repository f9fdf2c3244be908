"""Encoders that learn from the target, and keep each training row from its own."""
