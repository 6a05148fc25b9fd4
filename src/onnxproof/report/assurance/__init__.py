"""The reports of `architecture`, `partition` and `partition-check`."""
