"""The session, temp views, staging and errors, using only what Spark Connect offers."""
