"""Run a contract, or a folder of them: spark-submit jobs/run_contract.py conf/contracts/customers.yaml"""

import sys

from lakelogic_spark.cli import main

if __name__ == "__main__":
    # Exit only on failure: a Databricks task can report even SystemExit(0) as an error.
    if status := main(["run", *sys.argv[1:]]):
        sys.exit(status)
