"""Writes, reads and checks certificates."""
