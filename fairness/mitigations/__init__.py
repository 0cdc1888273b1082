"""The ways to repair a model, behind one interface."""
