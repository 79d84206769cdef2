"""Populations that come as labels: what the learned boundaries and the published method share."""
