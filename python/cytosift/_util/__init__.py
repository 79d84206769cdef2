"""Helpers that know nothing of cytometry."""
