"""A fitted encoder in another language. What a target cannot express exactly is refused."""
