"""The path from training to deployment: the architecture validator, the partitioner and the partition validator."""
