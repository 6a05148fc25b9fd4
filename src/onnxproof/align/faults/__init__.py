"""What is wrong with a pair that was not proven: where, on which input, and what would make it right."""
