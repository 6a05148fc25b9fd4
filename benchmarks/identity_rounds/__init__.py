"""Identities from the literature, in rounds. Each round was scored once before the prover was changed for it."""
