"""The output folder: its lock, its manifest, and the records that let a run resume."""
