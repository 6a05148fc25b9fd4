"""Checks proof steps and certificates. Trusted."""
