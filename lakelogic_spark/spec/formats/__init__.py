"""File formats: each reads YAML into the definitions of `spec`."""
