"""Pairs the values of two models and groups them into regions. Untrusted."""
