"""Pages and reports, drawn from published aggregates."""
