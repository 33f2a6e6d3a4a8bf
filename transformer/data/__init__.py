"""The path from a task's records to the rows that it trains on. It imports no JAX."""
