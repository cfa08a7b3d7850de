"""Delta tables, the marks on their commits, and the tables whose layout is ours."""
