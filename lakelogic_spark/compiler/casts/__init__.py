"""Conversions between types that never change a value silently."""
