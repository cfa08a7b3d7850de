"""Prove that two tables agree, and name the rows that do not."""
