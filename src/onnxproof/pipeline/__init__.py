"""One comparison from start to end: load, sweep, conclude, refute, diagnose."""
