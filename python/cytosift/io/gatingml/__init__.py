"""Gating-ML 2.0, as the standard has it and as programs write it."""
