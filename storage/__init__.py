"""All SQL and files: readers, the store, the ledger and policies."""
