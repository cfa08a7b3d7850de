"""One module per command: arguments in, text out. They import what needs Spark late."""
