"""Rates, gaps, intervals and verdicts for a fixed set of decisions."""
