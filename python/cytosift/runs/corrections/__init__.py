"""A person's corrections: reading them, keeping them with the results, and training on them."""
