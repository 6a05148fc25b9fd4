"""Explains a result: describes each region, names the cause of a difference, and suggests a narrower claim."""
