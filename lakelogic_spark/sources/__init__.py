"""Everything that rows are read from. `base` has the protocol, and `registry` lists the kinds."""
