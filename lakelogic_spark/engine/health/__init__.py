"""Service levels: the runs that a table has had, and how a run is judged against them."""
