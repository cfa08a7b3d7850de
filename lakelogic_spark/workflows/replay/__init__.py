"""Evaluate quarantined rows again, and publish those that now pass."""
