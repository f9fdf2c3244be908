"""Checking a design for collinearity (`check.py`), and pruning its terms (`search.py`)."""
