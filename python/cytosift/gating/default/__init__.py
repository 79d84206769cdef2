"""The default method: recover the outline that was drawn, and place it in each new sample."""
