"""All SQL and files: readers, the store, the hash chain and policy files."""
