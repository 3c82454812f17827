"""Sequential trees: columns in turn, each drawn given those before it."""
