"""The file of a whole database, the choice of its tables, and the arithmetic of bucket sums."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from lakelogic_spark import SpecError, load_migration
from lakelogic_spark.databases.catalog import CatalogEntry
from lakelogic_spark.databases.sums import KEY_HASHES, PART_SIZE, PARTS, BucketSums, locate
from lakelogic_spark.spec.location import Location
from lakelogic_spark.workflows.init.database_draft import Survey, connection_to, draft
from lakelogic_spark.workflows.migrate.discovery import Places, choose, place
from tests.helpers import write

CONNECTION = "connection: {url: 'jdbc:postgresql://db/shop'}\n"
ENTRIES = [
    CatalogEntry("public", "orders"),
    CatalogEntry("public", "Order Lines"),
    CatalogEntry("public", "tmp_1"),
    CatalogEntry("public", "recent", "a view"),
    CatalogEntry("archive", "orders"),
]


def loaded(folder, text):
    return load_migration(write(folder / "shop.yaml", CONNECTION + text))


def targets(migration, entries=ENTRIES, places=None):
    chosen, _ = choose(migration.tables, entries)
    return {str(table.entry): str(table.target) for table in place(migration, chosen, places or Places())}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("tables: {}\nsources: [{name: s, table: t}]", "'sources' cannot be used with 'tables'"),
        ("tables: {}\nfilter: id > 1", "'filter' is about one table"),
        ("tables: {}\nvalidation: {key_columns: id}", "'key_columns' is about one table"),
        ("tables: {inclde: [a]}", "Did you mean 'include'?"),
        ("tables: {settings: {a: {filtr: x}}}", "Did you mean 'filter'?"),
        ("tables: {}\nstand_ins: {infinity: never}", "'never' cannot stand for infinity"),
        ("sources: [{name: s, table: t}]\ntarget_schema: lake", "target_schema needs 'tables'"),
    ],
)
def test_a_mistake_has_its_line_and_a_remedy(tmp_path, text, said):
    with pytest.raises(SpecError, match=r"shop\.yaml:[23]") as raised:
        loaded(tmp_path, text)
    assert said in str(raised.value)


def test_a_view_is_taken_only_by_name_and_all_else_that_is_left_out_has_a_reason(tmp_path):
    choice = loaded(tmp_path, "tables: {include: [public.*], exclude: [tmp_*]}").tables
    assert choose(choice, ENTRIES)[1] == {
        "archive.orders": "not included",
        "public.recent": "a view",
        "public.tmp_1": "excluded by 'tmp_*'",
    }
    assert choose(loaded(tmp_path, "tables: {include: [recent]}").tables, ENTRIES)[0] == [ENTRIES[3]]


def test_a_given_target_takes_every_table_even_one_with_a_target_of_its_own(tmp_path):
    text = "tables: {exclude: [tmp_1], settings: {archive.orders: {target_table: old.sales}}}\ntarget_schema: lake"
    whole = loaded(tmp_path, text)
    assert targets(whole) == {
        "archive.orders": "table:old.sales",
        "public.Order Lines": "table:lake.Order_Lines",
        "public.orders": "table:lake.orders",
    }
    assert list(targets(whole, places=Places(Location("/try"))).values()) == [
        "/try/sales",
        "/try/Order Lines",
        "/try/orders",
    ]


@pytest.mark.parametrize("other", ["ORDERS", "orders_quarantine"])
def test_targets_collide_whatever_their_case_and_with_a_quarantine(tmp_path, other):
    entries = [CatalogEntry("public", "orders"), CatalogEntry("public", other)]
    with pytest.raises(SpecError, match="would both be written to"):
        targets(loaded(tmp_path, "tables: {}\ntarget_schema: lake/"), entries)


def test_a_draft_gives_namesakes_their_own_targets_and_holds_no_password(tmp_path):
    tables = dict.fromkeys(entry for entry in ENTRIES if entry.name != "recent")
    text = draft(
        connection_to("jdbc:postgresql://db/shop?user=a&password=hunter2-x", None),
        Survey("shop", ENTRIES, tables),
    )

    assert yaml.safe_load(text)["connection"] == {
        "url": "jdbc:postgresql://db/shop?user=a&password=${DB_PASSWORD}"
    }
    assert (
        targets(load_migration(write(tmp_path / "shop.yaml", text)))["archive.orders"]
        == "table:shop.archive_orders"
    )


@given(st.integers(0, KEY_HASHES - 1), st.integers(1, 2**60 - 1))
def test_the_sums_of_a_bucket_with_one_difference_name_its_slice(key, row):
    gap = BucketSums({key % 7: (1, row, row * (key // PART_SIZE))})
    for sums in (gap, BucketSums({}) - gap):
        assert locate(sums, 7).slices == [key % 7 * PARTS + key // PART_SIZE]
