"""YAML files as checked, frozen definitions. Nothing here needs Spark."""
