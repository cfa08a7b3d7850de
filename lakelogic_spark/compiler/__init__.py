"""Pure functions from definitions and column lists to Spark SQL."""
