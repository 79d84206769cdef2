"""Gates that come as labels: learn their boundaries, and place them in each new sample."""
