"""Names, values and types as Spark SQL, and what can be told from the SQL that users write."""
