"""The model file: its container, the schema of each format, and migrations."""
