"""Runs optimizers, and turns off the passes whose result is not proven."""
