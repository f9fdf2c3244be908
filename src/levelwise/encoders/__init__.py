"""The encoders. `base.py` has what all can do, and `fit.py` their fit from top to bottom."""
