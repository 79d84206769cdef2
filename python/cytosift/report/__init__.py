"""The self-contained HTML page that each run writes."""
