"""The second validator. It shares no logic with `partitioner`, and believes nothing that the partitioner wrote."""
