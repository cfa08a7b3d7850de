"""Row checks and dataset rules as SQL."""
