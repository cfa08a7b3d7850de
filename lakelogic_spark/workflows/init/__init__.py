"""Draft a contract from data."""
