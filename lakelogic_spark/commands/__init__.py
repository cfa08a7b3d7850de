"""One module per command. They import the runtime late, so the others need no JVM."""
