"""The first validator, which compares a trained model with its reference."""
