"""What each value of one model is, and when each node runs. Trusted."""
