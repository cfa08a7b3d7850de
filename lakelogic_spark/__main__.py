"""python -m lakelogic_spark"""

from lakelogic_spark.cli import console

if __name__ == "__main__":
    console()
