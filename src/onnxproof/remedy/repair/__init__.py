"""Puts the left model's nodes back where the right one is not proven."""
