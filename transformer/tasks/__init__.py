"""What differs between tasks. Each has a folder, whose `__init__` has its fields and its `TASK`."""
