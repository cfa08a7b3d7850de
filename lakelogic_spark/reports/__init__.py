"""What a run found, and its text, JSON and HTML forms."""
