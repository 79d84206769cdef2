"""Threads, Dask and progress."""
