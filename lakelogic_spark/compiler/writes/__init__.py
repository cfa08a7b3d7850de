"""The SQL of merge and scd2, and how a batch's columns fit its table."""
