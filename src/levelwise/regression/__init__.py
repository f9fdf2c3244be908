"""Least squares from one Gram matrix of level codes and centred numbers. Start at `explain.py`."""
