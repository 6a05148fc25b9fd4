"""Looks for a counterexample. It is untrusted: it can reject a pair, and never prove one."""
