"""Cohorts of samples, found in sheets, folders and workspaces."""
