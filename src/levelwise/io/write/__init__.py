"""Writing each format."""
