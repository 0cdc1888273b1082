"""One pipeline step a module."""
