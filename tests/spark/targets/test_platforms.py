"""Where Delta, Spark 3.5 and Unity Catalog differ from what a plain load assumes."""

import datetime
import hashlib
import shutil

import pytest
from pyspark.errors import AnalysisException

from lakelogic_spark import DataError, RunError, apply_contract, run_contract
from lakelogic_spark.delta.table import Table
from lakelogic_spark.spark.session import WAREHOUSE, is_connect, setting
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.tables import compute
from lakelogic_spark.spec.location import Location
from tests.helpers import assert_rows, contract_from, delta, frame, values

pytestmark = pytest.mark.usefixtures("interpreted")
MERGE = "primary_key: id\nmaterialization: {strategy: merge}\n"


@pytest.fixture
def other(spark):
    """A session whose settings a test may change."""
    if is_connect(spark):
        pytest.skip("needs a classic session")
    session = spark.newSession()
    session.conf.set(WAREHOUSE, "")
    return session


@pytest.mark.parametrize(
    "strategy", [pytest.param("", id="append", marks=pytest.mark.main_path), pytest.param(MERGE, id="merge")]
)
def test_an_existing_table_takes_its_first_timestamp_ntz(spark, tmp_path, strategy):
    frame(spark, "id int", [(1,)]).write.format("delta").save(str(tmp_path / "t"))
    noon = datetime.datetime(2024, 3, 1, 12)
    rows = frame(spark, "id int, seen array<timestamp_ntz>", [(2, [noon])])
    run_contract(
        contract_from(tmp_path, strategy + "version: 1.0.0"), spark, source=rows, target=tmp_path / "t"
    )
    assert values(delta(spark, tmp_path / "t")) == [(1, None), (2, (noon,))]


@pytest.mark.main_path
def test_compatible_widens_every_number_whether_or_not_delta_can_do_it_in_place(spark, tmp_path):
    narrow = "a tinyint, b int, c smallint, d bigint, e float, f decimal(5,2), g int"
    wide = "a int, b bigint, c decimal(7,2), d decimal(19,0), e double, f decimal(9,3), g decimal(12,2)"
    old = (-128, 2**31 - 1, 32767, 2**63 - 1, 0.5, "999.99", 7)
    new = (300, 2**40, "1.25", "9" * 19, 0.1, "123456.789", "0.01")
    spark.sql(
        f"CREATE TABLE widened ({narrow}) USING DELTA TBLPROPERTIES ('team' = 'shop', 'delta.enableChangeDataFeed' = true)"
    )
    try:
        frame(spark, narrow, [old]).write.insertInto("widened")
        contract = contract_from(tmp_path, "schema_policy: {evolution: compatible}")
        rows = frame(spark, wide, [new])
        run_contract(contract, spark, source=rows, target="table:widened", quarantine=tmp_path / "q")
        assert_rows(spark.table("widened"), wide, [old, new])
        properties = Table.at(spark, Location("table:widened")).properties()
        assert (properties.get("team"), properties.get("delta.enableChangeDataFeed")) == ("shop", "true")
    finally:
        spark.sql("DROP TABLE widened")


@pytest.mark.main_path
def test_without_deltas_catalog_a_delta_table_is_not_read_as_parquet(spark, tmp_path):
    for name, format in (("written", "delta"), ("plain", "parquet")):
        frame(spark, "id int", [(1,)]).write.format(format).save(str(tmp_path / name))
    # Delta checks the session only for a table that it has not seen.
    table = shutil.copytree(tmp_path / "written", tmp_path / "t")
    contract = contract_from(tmp_path, "links: [{name: known}]")
    name = "spark.sql.catalog.spark_catalog"
    catalog = spark.conf.get(name)
    spark.conf.unset(name)
    try:
        with pytest.raises(RunError, match=f"(?s)not set up for Delta.*{name}="):
            apply_contract(contract, spark.range(1), links={"known": table})
        assert apply_contract(contract, spark.range(1), links={"known": tmp_path / "plain"}).good.count() == 1
    finally:
        spark.conf.set(name, catalog)


@pytest.mark.main_path
def test_scd2s_default_start_and_older_times_are_written_east_of_utc(spark, tmp_path):
    """With Spark's own defaults, as in a caller's session."""
    names = [f"spark.sql.parquet.{kind}RebaseModeInWrite" for kind in ("datetime", "int96")]
    before = {name: setting(spark, name) for name in (*names, "spark.sql.session.timeZone")}
    try:
        spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
        for name in names:
            spark.conf.unset(name)
        contract = contract_from(
            tmp_path, "primary_key: id\nmaterialization: {strategy: scd2, scd2: {timestamp_field: day}}"
        )
        rows = frame(spark, "id int, day date, founded date", [(1, "2024-03-01", "1500-01-01")])
        run_contract(contract, spark, source=rows, target=tmp_path / "t")
        stored = delta(spark, tmp_path / "t").selectExpr("string(effective_from)", "string(founded)")
        assert values(stored) == [("1900-01-01 00:00:00", "1500-01-01")]
        assert [setting(spark, name) for name in names] == [None, None]
    finally:
        for name in (name for name, value in before.items() if value):
            spark.conf.set(name, before[name])


def test_a_dry_run_computes_every_column(spark, tmp_path):
    rows = frame(spark, "id int, tags map<string,int>", [(1, {"a": 1}), (0, {"b": 2})]).repartition(1)
    compute(rows.selectExpr("*", "NULL `a.b`", "parse_json('1')", "array(tags)"))
    for sql in ("1 / id", "map('k', array(1 / id))"):
        contract = contract_from(tmp_path, f'transformations: [{{derive: {{field: share, sql: "{sql}"}}}}]')
        with pytest.raises(DataError, match="derive.* raised on a row.*DIVIDE_BY_ZERO"):
            run_contract(contract, spark, source=rows, dry_run=True)


def test_a_staged_delta_table_holds_no_value_by_the_time_it_is_dropped(other, tmp_path, monkeypatch):
    """Unity Catalog keeps the files of a dropped table. Delta is the default format there."""
    other.conf.set("spark.sql.sources.default", "delta")
    other.conf.set("spark.sql.parquet.compression.codec", "uncompressed")
    other.sql(f"CREATE SCHEMA undrop LOCATION '{tmp_path}'")
    at_the_drop, sql = [], other.sql

    def has_the_value():
        return any(b"ada@example" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())

    def watched(statement):
        if statement.startswith("DROP TABLE"):
            at_the_drop.append(has_the_value())
        return sql(statement)

    monkeypatch.setattr(other, "sql", watched)
    with Staging(other, Table.at(other, Location("table:spark_catalog.undrop.t")), "batch") as staging:
        staging.materialize(frame(other, "email string", [("ada@example.com",)]))
        assert has_the_value()
    assert (at_the_drop, staging.warnings) == ([False], [])
    sql("DROP SCHEMA undrop")


def test_a_table_whose_history_is_withheld_stops_the_run_before_the_commit(spark, tmp_path, monkeypatch):
    """As a row filter or a column mask does; a schema's policy also applies to a table that is new."""
    sql = spark.sql

    def withholding(statement, *more, **named):
        if statement.startswith("DESCRIBE HISTORY") and "`masked`" in statement:
            raise AnalysisException("[ROW_COLUMN_ACCESS_POLICIES_NOT_SUPPORTED] History is not supported")
        return sql(statement, *more, **named)

    monkeypatch.setattr(spark, "sql", withholding)
    contract, rows = contract_from(tmp_path, "version: 1.0.0"), frame(spark, "id int", [(1,)])
    for _ in ("new", "existing"):
        with pytest.raises(RunError, match="(?s)history of table:masked.*row filter"):
            run_contract(contract, spark, source=rows, target="table:masked", quarantine=tmp_path / "q")
        assert spark.table("masked").count() == 0
    sql("DROP TABLE masked")


@pytest.mark.main_path
def test_the_salt_comes_from_the_secret_that_the_contract_names_and_shows_in_no_plan(
    spark, tmp_path, monkeypatch
):
    monkeypatch.setenv("LAKELOGIC_PII_SALT", "another")
    monkeypatch.setenv("SHOP_PEPPER", "it's ${a} \\pepper")
    text = "metadata: {salt_secret: '${SHOP_PEPPER}'}\nmodel: {fields: [{name: email, type: string, masking: hash}]}"
    good = apply_contract(contract_from(tmp_path, text), frame(spark, "email string", [("a@b",)])).good
    assert values(good) == [(hashlib.sha256(b"it's ${a} \\peppera@b").hexdigest(),)]
    good.createOrReplaceTempView("salted")
    plan = spark.sql("EXPLAIN FORMATTED SELECT * FROM salted").first()[0]
    spark.catalog.dropTempView("salted")
    assert "sha2" in plan and "pepper" not in plan
