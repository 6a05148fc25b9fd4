"""Searches for proof steps. Untrusted: the kernel checks whatever it finds."""
