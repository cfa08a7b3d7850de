"""Reading databases over JDBC without loss, and proving it. Each database has a dialect."""
