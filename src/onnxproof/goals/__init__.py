"""What the sweep, the prover and the refuter share."""
