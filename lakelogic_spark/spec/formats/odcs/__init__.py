"""The Open Data Contract Standard, as a second format for the same `Contract`."""
