"""Each value reaches Delta as the database's own client prints it, or its row is quarantined."""

import datetime
import functools
import re
import struct
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest

from lakelogic_spark import run_migration, validate_migration
from lakelogic_spark.sources.database import ReadRequest
from lakelogic_spark.sources.registry import open_source
from tests.helpers import assert_rows, delta, failures, frame
from tests.postgres import Postgres
from tests.spark.databases import type_cases
from tests.spark.databases.shops import migration, new_database, quoted

pytestmark = pytest.mark.usefixtures("interpreted")

COLUMNS = {"postgres": type_cases.POSTGRES, "mariadb": type_cases.MARIADB, "mysql": type_cases.MYSQL}
ZONES = ("America/New_York", "Australia/Lord_Howe")
END = "<end of value>"


def slow(*ways):
    return [pytest.param(way, marks=pytest.mark.slow) for way in ways]


TABLES = ["postgres", "mariadb", *slow("mariadb by jdbc:mysql", "mysql")]
LOADS = [*TABLES, "postgres query", *slow("mariadb query", "mysql query")]


@contextmanager
def time_zones(spark, jvm, session):
    zones, setting = spark._jvm.java.util.TimeZone, "spark.sql.session.timeZone"
    old_jvm, old_session = zones.getDefault(), spark.conf.get(setting)
    zones.setDefault(zones.getTimeZone(jvm))
    spark.conf.set(setting, session)
    try:
        yield
    finally:
        zones.setDefault(old_jvm)
        spark.conf.set(setting, old_session)


@dataclass(frozen=True)
class Cell:
    """The one value of the row `id`; the row's other columns are NULL."""

    id: int
    column: type_cases.Column
    value: object
    odd: bool


class WideTable:
    """A column for each type and a row for each value, in a database of its own."""

    def __init__(self, server, way):
        self.way, self.on_postgres = way, isinstance(server, Postgres)
        # A query's result does not say how many dimensions an array was declared with.
        self.columns = [c for c in COLUMNS[way.split()[0]] if not ("query" in way and "[][]" in c.declared)]
        listed = [(c, value, value in c.odd) for c in self.columns for value in (*c.steps, *c.odd)]
        self.cells = [Cell(number, *cell) for number, cell in enumerate(listed, 1)]
        self.loadable = [cell for cell in self.cells if not cell.odd]
        self.odd = [cell for cell in self.cells if cell.odd]
        self.database = new_database(server, type_cases.POSTGRES_TYPES if self.on_postgres else "")

    def run(self, statements):
        settings = "SET timezone = 'UTC';"
        if not self.on_postgres:
            modes = "STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_BACKSLASH_ESCAPES"
            settings = f"SET time_zone = '+00:00', sql_mode = '{modes}';"
        return self.database.run("\n".join([settings, *statements]))

    def fill(self, cells):
        declared = ", ".join(f"{column.name} {column.declared}" for column in self.columns)
        create = f"DROP TABLE IF EXISTS wide; CREATE TABLE wide (id int PRIMARY KEY, {declared});"
        rows = [f"INSERT INTO wide (id, {c.column.name}) VALUES ({c.id}, {quoted(c.value)});" for c in cells]
        self.run([create, *rows])

    def step(self, cells):
        self.run(
            f"UPDATE wide SET {c.column.name} = {quoted(c.column.steps[c.value])} WHERE id = {c.id};"
            for c in cells
        )

    def printed(self, cells):
        """The client's text for each cell. MySQL's would print bytes raw, and only six digits of a float."""
        forms = (
            {}
            if self.on_postgres
            else {"binary": "hex(CAST({} AS BINARY))", "boolean": "{} + 0", "float": "CAST({} AS DOUBLE)"}
        )
        output = self.run(
            f"SELECT {c.id}, {forms.get(c.column.in_delta, '{}').format(c.column.name)}, '{END}' FROM wide WHERE id = {c.id};"
            for c in cells
        )
        return {int(key): text for key, text in re.findall(rf"(\d+)[|\t](.*?)[|\t]{END}", output, re.DOTALL)}

    def expected(self):
        texts = self.printed(self.loadable)
        return {c.id: {c.column.name: self.parse(texts[c.id], c.column.in_delta)} for c in self.loadable}

    def parse(self, text, kind):
        """The client's text as the Python value that `zone_free` and `comparable` make of a Delta value."""
        if text is None or kind == "string":
            return text
        if kind.startswith("array<"):
            items = array_items(text) if isinstance(text, str) else text
            return [self.parse(item, kind[6:-1]) for item in items]
        if kind == "binary":
            is_bit_string = self.on_postgres and not text.startswith("\\x")
            return text.encode() if is_bit_string else bytes.fromhex(text.removeprefix("\\x"))
        return PARSERS.get(kind.split("(")[0], int)(text)

    def migration(self, folder):
        source = "sql: SELECT * FROM wide" if "query" in self.way else "table: wide"
        url = self.database.url.replace(":mariadb:", ":mysql:") if "jdbc:mysql" in self.way else None
        text = f"sources: [{{name: s, {source}}}]\ntarget_table: {folder}/wide\nvalidation: {{key_columns: id}}\n"
        return migration(folder, self.database, text, url)


def array_items(text):
    """PostgreSQL's text of an array, as nested lists of text."""
    open_lists = [[]]
    for token in re.findall(r'"(?:[^"\\]|\\.)*"|[{}]|[^{},]+', text):
        if token == "{":
            open_lists.append([])
        elif token == "}":
            finished = open_lists.pop()
            open_lists[-1].append(finished)
        elif token.startswith('"'):
            open_lists[-1].append(re.sub(r"\\(.)", r"\1", token[1:-1]))
        else:
            open_lists[-1].append(None if token == "NULL" else token)
    return open_lists[0][0]


def unix_days(text):
    """Python's years end at 1 and 9999, but the calendar repeats every 400 years."""
    year, month, day = map(int, text.split()[0].split("-"))
    cycles, year = divmod((1 - year if text.endswith("BC") else year) - 2000, 400)
    return (datetime.date(2000 + year, month, day) - datetime.date(1970, 1, 1)).days + cycles * 146_097


def unix_micros(text):
    hours, minutes, seconds = map(Decimal, text.split()[1].removesuffix("+00").split(":"))
    return int((((unix_days(text) * 24 + hours) * 60 + minutes) * 60 + seconds) * 1_000_000)


PARSERS = {
    "boolean": {"t": True, "f": False, "1": True, "0": False}.__getitem__,
    "float": lambda text: repr(struct.unpack("f", struct.pack("f", float(text)))[0]),
    "double": lambda text: repr(float(text)),
    "decimal": Decimal,
    "date": unix_days,
    "timestamp": unix_micros,
}


def zone_free(name, kind):
    forms = {
        "date": "unix_date({})",
        "timestamp": "unix_micros({})",
        "array<date>": "transform({}, x -> unix_date(x))",
        "array<timestamp>": "transform({}, x -> unix_micros(x))",
    }
    return f"{forms.get(kind, '{}').format(name)} AS {name}"


def comparable(value):
    """Floats become text, so that NaN equals itself and -0.0 does not equal 0.0."""
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return repr(value) if isinstance(value, float) else value


def without_zones(rows):
    return rows.selectExpr(*(zone_free(name, kind) for name, kind in rows.dtypes))


@dataclass(frozen=True)
class Loaded:
    table: WideTable
    folder: Path
    report: dict
    expected: dict
    odd_texts: dict

    def validate(self, spark):
        """The JVM and the session swap the zones that they had for the load."""
        with time_zones(spark, *reversed(ZONES)):
            return validate_migration(self.table.migration(self.folder), spark)


@pytest.fixture(scope="module")
def load(spark, request, tmp_path_factory):
    """Migrate the wide table once for each way of reading it."""

    @functools.cache
    def load(way):
        table = WideTable(request.getfixturevalue(way.split()[0]), way)
        folder = tmp_path_factory.mktemp("types")
        table.fill(table.cells)
        with time_zones(spark, *ZONES):
            report = run_migration(table.migration(folder), spark)
        return Loaded(table, folder, report.to_dict(), table.expected(), table.printed(table.odd))

    return load


@pytest.mark.parametrize("way", LOADS)
def test_each_column_has_the_type_that_its_declaration_implies(spark, load, way):
    loaded = load(way)
    wanted = {"id": "int"} | {column.name: column.in_delta for column in loaded.table.columns}
    assert dict(delta(spark, loaded.folder / "wide").dtypes) == wanted
    stated = loaded.report["sources"]["s"]["proof"]["columns"]
    assert {column["name"]: column["target_type"] for column in stated} == wanted
    assert all(column["source_type"] for column in stated)


@pytest.mark.parametrize("way", LOADS)
def test_each_value_is_what_the_client_prints(spark, load, way):
    loaded = load(way)
    rows = without_zones(delta(spark, loaded.folder / "wide")).collect()
    found = {
        row.id: {name: comparable(x) for name, x in row.asDict().items() if name != "id" and x is not None}
        for row in rows
    }
    assert found == loaded.expected
    assert len(rows) == len(found)


@pytest.mark.parametrize("way", LOADS)
def test_only_odd_values_are_quarantined_with_their_text_and_column(spark, load, way):
    loaded = load(way)
    names = [column.name for column in loaded.table.columns]
    found = [
        (
            int(row.id),
            {name: row[name] for name in names if row[name] is not None},
            row["_lakelogic_failed_rules"],
        )
        for row in delta(spark, loaded.folder / "wide_quarantine")
        .select("id", *names, "_lakelogic_failed_rules")
        .collect()
    ]
    assert sorted(found, key=lambda row: row[0]) == [
        (cell.id, {cell.column.name: loaded.odd_texts[cell.id]}, [f"{cell.column.name}_type"])
        for cell in loaded.table.odd
    ]


@pytest.mark.parametrize("way", LOADS)
def test_the_database_proves_all_but_the_quarantined_rows(load, way):
    loaded = load(way)
    report, odd = loaded.report, len(loaded.table.odd)
    result = report["validation"]
    assert (result["missing"], result["extra"], result["changed"], result["columns"]) == (odd, 0, 0, {})
    assert (report["rows"]["accepted"], report["rows"]["quarantined"]) == (len(loaded.table.loadable), odd)
    assert (report["status"], report["sources"]["s"]["proof"]["computed_by"]) == ("failed", "database")


@pytest.mark.parametrize("way", [*TABLES, *slow("postgres query", "mariadb query", "mysql query")])
def test_the_smallest_step_of_every_value_is_a_changed_row(spark, load, way):
    loaded = load(way)
    table, cells = loaded.table, loaded.table.loadable
    table.fill(cells)
    table.step(cells)

    result = loaded.validate(spark).validation
    assert dict(result.columns) == dict(Counter(cell.column.name for cell in cells))
    assert (result.missing, result.extra, result.changed) == (0, 0, len(cells))


@pytest.mark.parametrize("way", TABLES)
@pytest.mark.slow
def test_one_changed_cell_fails_the_validation(spark, load, way):
    loaded = load(way)
    table = loaded.table
    (cell,) = [cell for cell in table.loadable if (cell.column.name, cell.value) == ("wide", "0.1")]
    table.fill(table.loadable)
    table.step([cell])

    report = loaded.validate(spark)
    result = report.validation
    assert (report.status, result.missing, result.extra, dict(result.columns)) == (
        "failed",
        0,
        0,
        {"wide": 1},
    )
    assert [(example.kind, dict(example.key)) for example in result.examples] == [
        ("changed", {"id": cell.id})
    ]


def test_the_database_takes_no_odd_value_for_one_that_surely_fits(spark, load):
    """Otherwise its table would be loaded with no quarantine, and the load would fail."""
    loaded = load("postgres")
    table = loaded.table
    table.fill(table.cells)
    extract = open_source(spark, table.migration(loaded.folder).sources[0].spec).extract(ReadRequest())
    fits = {column.name: column.codec.surely_fits(column.sql) for column in extract.columns}
    asked = (f"SELECT id FROM wide WHERE id = {cell.id} AND {fits[cell.column.name]};" for cell in table.odd)
    assert table.run(asked).strip() == ""
    assert table.odd and extract.sums().may_be_odd


def test_a_step_finer_than_the_targets_type_fails_the_validation(spark, postgres, tmp_path):
    shop = new_database(
        postgres,
        "CREATE TABLE t (id int PRIMARY KEY, n numeric); INSERT INTO t VALUES (1, 2), (2, 2 + 1e-25)",
    )
    rounded = frame(spark, "id int, n decimal(38,18)", [(1, 2), (2, 2)])
    report = validate_migration(
        migration(tmp_path, shop, "sources: [{name: s, table: t}]"), spark, target=rounded
    )

    assert report.status == "failed"
    assert report.validation.missing + report.validation.changed == 1


@pytest.mark.slow
def test_types_and_stand_ins_load_what_would_be_quarantined(spark, postgres, tmp_path):
    shop = new_database(
        postgres,
        """
        CREATE TABLE t (id int PRIMARY KEY, fine numeric, vast numeric, price numeric(9, 2), due date, seen timestamptz);
        INSERT INTO t VALUES
            (1, 1e-25, 1e40, 'NaN', 'infinity', '-infinity'),
            (2, 1.5, 0.10, 2.50, '-infinity', '2024-03-10 02:30+00'),
            (3, NULL, NULL, NULL, '9999-12-31', 'infinity'),
            (4, NULL, NULL, NULL, 'infinity', NULL);
        """,
    )
    text = """
        sources: [{name: s, table: public.t, types: {fine: "decimal(38,25)", vast: string}}]
        stand_ins: {infinity: "9999-12-31", -infinity: null, NaN: null}
    """
    with time_zones(spark, *ZONES):
        report = run_migration(migration(tmp_path, shop, text), spark, target=tmp_path / "t").to_dict()

    assert (report["status"], report["rows"]["quarantined"]) == ("succeeded", 0)
    assert report["sources"]["s"]["proof"]["mapped_values"] == {"price": 1, "due": 3, "seen": 2}
    last_day = unix_days("9999-12-31")
    assert_rows(
        without_zones(delta(spark, tmp_path / "t")),
        "id int, fine decimal(38,25), vast string, price decimal(9,2), due int, seen bigint",
        [
            (1, Decimal("1e-25"), "1" + "0" * 40, None, last_day, None),
            (2, Decimal("1.5"), "0.10", Decimal("2.50"), None, unix_micros("2024-03-10 02:30:00")),
            (3, None, None, None, last_day, unix_micros("9999-12-31 00:00:00")),
            (4, None, None, None, last_day, None),
        ],
    )


@pytest.mark.parametrize("product", ["mariadb", *slow("mysql")])
def test_a_stand_in_for_the_zero_date_leaves_other_odd_dates_in_quarantine(spark, request, tmp_path, product):
    shop = new_database(
        request.getfixturevalue(product),
        """
        SET sql_mode = '';
        CREATE TABLE t (id int PRIMARY KEY, due date, seen datetime, note varchar(10));
        INSERT INTO t VALUES
            (1, '0000-00-00', '0000-00-00 00:00:00', '0000-00-00'),
            (2, '0000-00-00', '1970-01-01 00:00:01', NULL),
            (3, '2024-00-10', NULL, NULL);
        """,
    )
    text = 'sources: [{name: s, table: t}]\nstand_ins: {"0000-00-00": null}\n'
    report = run_migration(migration(tmp_path, shop, text), spark, target=tmp_path / "t").to_dict()

    assert report["sources"]["s"]["proof"]["mapped_values"] == {"due": 2, "seen": 1}
    assert [report["validation"][count] for count in ("missing", "extra", "changed")] == [1, 0, 0]
    assert_rows(
        without_zones(delta(spark, tmp_path / "t")),
        "id int, due int, seen bigint, note string",
        [(1, None, None, "0000-00-00"), (2, None, 1_000_000, None)],
    )
    assert failures(delta(spark, tmp_path / "t_quarantine"), "id", "due") == [("3", "2024-00-10", "due_type")]


@pytest.mark.slow
def test_an_existing_targets_type_wins_and_rounds_nothing(spark, postgres, tmp_path):
    shop = new_database(
        postgres,
        """
        CREATE TABLE t (id int PRIMARY KEY, fine numeric, coarse numeric);
        INSERT INTO t VALUES (1, 1e-25, 1.5), (2, 1, 1.005);
        """,
    )
    schema = "id bigint, fine decimal(38,25), coarse decimal(10,2)"
    frame(spark, schema, []).write.save(str(tmp_path / "t"), "delta")
    report = run_migration(
        migration(tmp_path, shop, "sources: [{name: s, table: t}]"), spark, target=tmp_path / "t"
    )

    assert_rows(delta(spark, tmp_path / "t"), schema, [(1, Decimal("1e-25"), Decimal("1.50"))])
    assert failures(delta(spark, tmp_path / "t_quarantine"), "id", "coarse") == [
        ("2", "1.005", "coarse_type")
    ]
    assert (report.validation.missing, report.validation.extra, report.validation.changed) == (1, 0, 0)
