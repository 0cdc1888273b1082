"""The tables and charts that pages and reports show."""
