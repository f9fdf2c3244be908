"""Statistics that merge over batches, and the estimates that are made from them."""
