"""The search for a policy that is back within tolerance, and the gate that it must pass."""
