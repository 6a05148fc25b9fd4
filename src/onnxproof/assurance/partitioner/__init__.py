"""The partitioner. It shares no logic with `partition_check`, so that one mistake cannot hide in both."""
