"""Read files as people really save them, and lose no line."""
