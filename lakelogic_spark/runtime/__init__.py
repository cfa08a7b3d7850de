"""Everything that talks to Spark, using only what Spark Connect offers."""
