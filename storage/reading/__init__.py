"""Reading logs as teams really have them."""
