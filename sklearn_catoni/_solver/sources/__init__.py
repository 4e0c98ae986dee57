"""Access to the rows: dense, sparse or partitioned. No other package knows the storage format."""
