"""Load and validate a migration."""
