"""Reading databases over JDBC, with one dialect for each."""
