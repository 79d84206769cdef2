"""Flags: the reasons why a person should look at a result."""
