"""The HTTP routes of the dashboard."""
