"""A sample in memory: its events, header, keywords and spillover."""
