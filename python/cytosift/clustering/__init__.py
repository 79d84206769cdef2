"""Finding populations without labels."""
