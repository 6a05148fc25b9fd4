"""The bug hunt: its models, and what it does with each."""
