"""What each operator means, a family a file. Trusted."""
