"""Whole processes, from a cold start: the README's example, and a project that has nothing new."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import pyspark

from lakelogic_spark.spark.session import delta_package

if TYPE_CHECKING:
    from benchmarks.__main__ import Bench

_BY_HAND = f"""
from pyspark.sql import SparkSession

spark = SparkSession.builder.config(map={{
    "spark.jars.packages": "{delta_package(pyspark.__version__)}",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}}).getOrCreate()
rows = spark.read.csv("conf/data/customers.csv", header=True)
rows.where("email IS NULL").write.save("by_hand/quarantine", "delta", "append")
rows.where("email IS NOT NULL").write.save("by_hand/customers", "delta", "append")
spark.stop()
"""


def race(bench: Bench) -> None:
    """The turn that warms up creates the project's tables. The other two contenders start with none."""
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
        shutil.copytree(Path(__file__).parents[1] / "conf", f"{folder}/conf")
        shutil.copytree(Path(__file__).parents[1] / "lakelogic_spark", f"{folder}/lakelogic_spark")

        def python(*arguments: str, without: str = "") -> None:
            if without:
                shutil.rmtree(f"{folder}/{without}", ignore_errors=True)
            subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, check=True)

        run = ("-m", "lakelogic_spark", "run")
        contenders = {
            "two_plain_writes": lambda turn: python("-c", _BY_HAND, without="by_hand"),
            "example": lambda turn: python(
                *run, "conf/contracts/customers.yaml", "--warehouse=example", without="example"
            ),
            "project_with_nothing_new": lambda turn: python(*run, "conf/project", "--warehouse=project"),
        }
        bench.race("cold start", contenders)
