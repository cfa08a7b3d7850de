"""One package or module for each command. None imports another."""
