"""Run a contract or a project, or apply a contract to a DataFrame."""
