"""The schema of each part of a model in each format, and the migrations between them."""
