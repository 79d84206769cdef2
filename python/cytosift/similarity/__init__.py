"""Downsampling, divergences between samples, and choosing files."""
