"""Show what a change to a contract does."""
