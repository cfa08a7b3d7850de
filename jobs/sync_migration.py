"""Bring a target up to date: spark-submit jobs/sync_migration.py conf/migrations/shop_database.yaml"""

import sys

from lakelogic_spark.cli import main

if __name__ == "__main__":
    # Exit only on failure: a Databricks task can report even SystemExit(0) as an error.
    if status := main(["sync", *sys.argv[1:]]):
        sys.exit(status)
