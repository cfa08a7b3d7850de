"""Everything that good rows are written to. `base` has the protocol, and `registry` lists the formats."""
