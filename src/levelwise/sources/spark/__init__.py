"""Fitting and encoding on Spark's executors."""
