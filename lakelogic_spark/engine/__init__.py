"""What contracts, migrations and replays share: `evaluate`, `load` and `lifecycle`."""
