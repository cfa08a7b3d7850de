"""Load and validate a migration: spark-submit jobs/run_migration.py conf/migrations/orders.yaml"""

import sys

from lakelogic_spark.cli import main

if __name__ == "__main__":
    # Exit only on failure: a Databricks task can report even SystemExit(0) as an error.
    if status := main(["migrate", *sys.argv[1:]]):
        sys.exit(status)
