"""Encoding a single row."""
