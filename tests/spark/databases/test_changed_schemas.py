"""Databases whose columns change, clash or are closed to the user."""

from dataclasses import replace
from decimal import Decimal

import pytest

from lakelogic_spark import DataError, RunError, SpecError, run_migration, sync_migration
from lakelogic_spark.sources.database import ReadRequest
from lakelogic_spark.sources.registry import open_source
from tests.helpers import assert_rows, delta, values
from tests.spark.databases.shops import migration, new_database, version

pytestmark = pytest.mark.usefixtures("interpreted")


def whole(folder, tables="{}"):
    return f"tables: {tables}\ntarget_schema: {folder}/lake\n"


@pytest.mark.parametrize(
    ("product", "kind", "stored", "condition", "kept"),
    [
        ("mariadb", "year", (1970, 1999, 2024), "v > 1", [1970, 1999, 2024]),
        ("mariadb", "year", (1970, 2024), "v <> 24", [1970, 2024]),
        ("postgres", "oid", (1, 7), "v > -1", [1, 7]),
    ],
)
def test_a_constant_means_what_it_does_in_spark(
    spark, request, tmp_path, product, kind, stored, condition, kept
):
    rows = ", ".join(f"({value})" for value in stored)
    shop = new_database(
        request.getfixturevalue(product), f"CREATE TABLE t (v {kind}); INSERT INTO t VALUES {rows}"
    )
    source = open_source(spark, migration(tmp_path, shop, "sources: [{name: t, table: t}]").sources[0].spec)
    rows = source.extract(ReadRequest(filter=condition)).rows().where(condition)
    assert values(rows, "v") == [(value,) for value in kept]


@pytest.mark.slow
def test_a_value_that_outgrew_the_targets_type_stops_a_sync(spark, postgres, tmp_path):
    shop = new_database(
        postgres, "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)"
    )
    plain = migration(tmp_path, shop, whole(tmp_path))
    run_migration(plain, spark)
    shop.run("ALTER TABLE t ALTER n TYPE bigint; UPDATE t SET n = 5000000000 WHERE id = 2")
    loaded = version(tmp_path / "lake/t")

    with pytest.raises(DataError, match="(?s)'n' is bigint in the database and int in .*--mode overwrite"):
        sync_migration(plain, spark)
    wider = migration(tmp_path, shop, whole(tmp_path, "{settings: {t: {types: {n: bigint}}}}"))
    with pytest.raises(SpecError, match="or run migrate --mode overwrite"):
        sync_migration(wider, spark)
    assert version(tmp_path / "lake/t") == loaded


@pytest.mark.slow
def test_a_keyless_table_keeps_a_dropped_columns_values_when_another_is_added(spark, postgres, tmp_path):
    shop = new_database(
        postgres, "CREATE TABLE t (a int, gone text); INSERT INTO t VALUES (1, 'x'), (2, 'y')"
    )
    run_migration(migration(tmp_path, shop, whole(tmp_path)), spark)
    shop.run("ALTER TABLE t DROP gone, ADD z int DEFAULT 4")
    sync_migration(migration(tmp_path, shop, whole(tmp_path)), spark)
    assert_rows(delta(spark, tmp_path / "lake/t"), "a int, gone string, z int", [(1, "x", 4), (2, "y", 4)])


@pytest.mark.slow
def test_a_tolerance_takes_the_catalogs_key_and_needs_one(spark, postgres, tmp_path):
    shop = new_database(
        postgres,
        "CREATE TABLE t (id int PRIMARY KEY, price numeric(5, 2)); INSERT INTO t VALUES (1, 2.50);"
        "CREATE TABLE keyless (price numeric(5, 2))",
    )

    def tolerant(name):
        settings = "{validation: {rules: {price: {tolerance: 0.01}}}}"
        return migration(
            tmp_path, shop, whole(tmp_path, f"{{include: [{name}], settings: {{{name}: {settings}}}}}")
        )

    assert run_migration(tolerant("t"), spark).status == "succeeded"
    assert values(delta(spark, tmp_path / "lake/t")) == [(1, Decimal("2.50"))]
    with pytest.raises(SpecError, match="the tolerance of 'price' needs key_columns"):
        run_migration(tolerant("keyless"), spark)


def test_each_obstacle_is_named_with_its_remedy(spark, postgres, tmp_path):
    shop = new_database(
        postgres,
        f"""CREATE TABLE cased ("A" int, a int); CREATE TABLE closed (id int, secret text); CREATE TABLE bare ();
        CREATE ROLE partial LOGIN PASSWORD '{postgres.password}'; GRANT SELECT (id) ON closed TO partial""",
    )
    with pytest.raises(SpecError, match="has the columns 'A' and 'a', and Delta ignores case"):
        run_migration(migration(tmp_path, shop, whole(tmp_path, "{include: [cased]}")), spark)
    with pytest.raises(SpecError, match="none of the chosen tables has a column"):
        run_migration(migration(tmp_path, shop, whole(tmp_path, "{include: [bare]}")), spark)
    with pytest.raises(
        RunError, match="(?s)JDBC: ERROR: permission denied for table closed.*all its columns"
    ):
        run_migration(
            migration(tmp_path, replace(shop, user="partial"), whole(tmp_path, "{include: [closed]}")), spark
        )
    query = f"sources: [{{name: q, sql: \"SELECT '{{}}'::jsonb ? 'a' AS has\"}}]\ntarget_table: {tmp_path}/q"
    with pytest.raises(SpecError, match=r"Write it as \?\?"):
        run_migration(migration(tmp_path, shop, query), spark)


def test_a_user_who_may_not_see_every_table_is_told(spark, mariadb, tmp_path):
    shop = new_database(mariadb, "CREATE TABLE t (id int); CREATE TABLE unseen (id int)")
    shop.run(f"CREATE USER partial IDENTIFIED BY '{mariadb.password}'; GRANT SELECT ON t TO partial")
    report = run_migration(
        migration(tmp_path, replace(shop, user="partial"), whole(tmp_path)), spark, dry_run=True
    )
    assert ["neither seen nor listed" in text for text in report.warnings] == [True]
