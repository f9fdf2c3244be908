"""The only package that knows pandas, polars, pyarrow tables and NumPy matrices apart."""
