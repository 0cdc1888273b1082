"""Loads new rows from files and SQL queries into the store."""
