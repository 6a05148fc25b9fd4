"""What to do about a pair that is not proven: `optimize`, `repair` and `reduce`. Each verdict comes from `compare`."""
