"""The erasure table beside a target: the digests of the values that no load may bring back."""

import datetime
import json
from collections.abc import Iterable, Mapping

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from lakelogic_spark.compiler.plan import Erased
from lakelogic_spark.compiler.transforms.erasure import DIGEST
from lakelogic_spark.delta.owned import OwnedTable
from lakelogic_spark.delta.table import FORMAT_VERSION, Table
from lakelogic_spark.spark.views import Views
from lakelogic_spark.sql.quoting import literal

FORMAT = 1
SUFFIX = "_erased"
_KIND = "erasure"


def erasure_table(target: Table) -> OwnedTable:
    return OwnedTable(Table.at(target.spark, target.location.with_suffix(SUFFIX)), _KIND, FORMAT)


def erased_from(views: Views, target: Table | None) -> tuple[Erased, ...]:
    """The erasures as they stand now. A user's own table of that name has none."""
    if not target or target.location.is_root:
        return ()
    owned = erasure_table(target)
    if not owned.table.exists() or not owned.table.properties().get(FORMAT_VERSION, "").startswith(_KIND):
        return ()
    owned.exists()  # Refuses a later format.
    rows, erased = owned.table.read(owned.table.version()), []
    for column, form in sorted(rows.select("column_name", "form").distinct().collect()):
        own = rows.where(f"column_name = {literal(column)} AND form = {literal(form)}")
        digests = own.selectExpr(f"coalesce(digest, '-') AS {DIGEST}")
        erased.append(Erased(column, form, views.add_input("erased", digests).sql))
    return tuple(erased)


def record_erasure(target: Table, erasure_id: str, digests: Mapping[tuple[str, str], Iterable[str]]) -> None:
    """Add the `digests` of each column and form, in one commit."""
    listed = [
        {"column_name": column, "form": form, "digest": digest}
        for (column, form), found in digests.items()
        for digest in sorted(found)
    ]
    shape = "ARRAY<STRUCT<column_name: STRING, form: STRING, digest: STRING>>"
    rows = target.spark.range(0, 1, 1, 1).select(F.inline(F.from_json(F.lit(json.dumps(listed)), shape)))
    now = literal(datetime.datetime.now(datetime.timezone.utc))
    erasure_table(target).append(
        rows.selectExpr("*", f"{literal(erasure_id)} AS erasure_id", f"{now} AS erased_at")
    )


def digest_rows(spark: SparkSession, digests: Iterable[str]) -> DataFrame:
    listed = F.from_json(F.lit(json.dumps(sorted(digests))), "ARRAY<STRING>")
    return spark.range(0, 1, 1, 1).select(F.explode(listed).alias(DIGEST)).fillna("-")
