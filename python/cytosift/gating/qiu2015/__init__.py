"""The published method of Qiu (2015)."""
