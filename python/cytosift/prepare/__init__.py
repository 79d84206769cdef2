"""From instrument values to features: marker matching, compensation and transforms."""
