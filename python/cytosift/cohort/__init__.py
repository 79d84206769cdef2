"""Cohorts of samples, and the one way to map work over them."""
