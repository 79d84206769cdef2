"""What the writers of workspaces and of Gating-ML share."""
