"""Looks for a counterexample to a claim that was not proven, and explains it. Nothing here can prove anything."""
