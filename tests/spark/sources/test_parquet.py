"""Parquet as pandas and Arrow write it."""

import datetime
import uuid
from decimal import Decimal

import pytest

from lakelogic_spark import RunError, run_contract
from lakelogic_spark.sources.files.columnar import reader as columnar
from tests.helpers import contract_from, delta, failures, ledger, values
from tests.spark.sources.reading import Result, jobs_started, write

pytestmark = pytest.mark.usefixtures("interpreted")

TEN = 1_704_103_200 * 10**9
TRUNCATE = {"truncate_nanoseconds": True}
ID = uuid.UUID("12345678-9abc-def0-1234-56789abcdef0")


@pytest.fixture
def pa():
    import pyarrow
    import pyarrow.parquet

    return pyarrow


@pytest.fixture
def save(pa, tmp_path):
    def save(name, int96=False, **columns):
        (tmp_path / "in").mkdir(exist_ok=True)
        pa.parquet.write_table(
            pa.table(columns), tmp_path / "in" / f"{name}.parquet", use_deprecated_int96_timestamps=int96
        )
        return tmp_path / "in"

    return save


def texts(found, *columns):
    return values(found.source.frame.selectExpr(*(f"string({c}) AS c{n}" for n, c in enumerate(columns))))


@pytest.mark.parametrize("large", [False, True])
def test_types_that_spark_refuses_are_read(spark, pa, save, monkeypatch, large):
    if large:
        monkeypatch.setattr(columnar, "SMALL_BYTES", 0)
        monkeypatch.setattr(columnar, "_EARLY_BYTES", 0)
    ns = pa.timestamp("ns")
    plain = {
        "i8": pa.array([1, None], pa.int8()),
        "u32": pa.array([2**32 - 1, None], pa.uint32()),
        "u64": pa.array([2**64 - 1, None], pa.uint64()),
        "d": pa.array([Decimal("1.50"), None]),
        "day": [datetime.date(2024, 1, 1), None],
        "us": pa.array([5, None], pa.timestamp("us")),
        "a b.c": [["x"], None],
        "m": pa.array([[("k", 1.5)], None], pa.map_(pa.string(), pa.float64())),
        "s": [{"b": True, "raw": b"\0"}, None],
    }
    alone = Result(spark, save("a", **plain))
    folder = save(
        "a",
        **plain,
        at=pa.array([TEN + 123456789, -1], ns),
        utc=pa.array([TEN, None], pa.timestamp("ns", "UTC")),
        inner=pa.array([[{"at": TEN + 1}], None], pa.list_(pa.struct([("at", ns)]))),
        id=pa.array([ID.bytes, None], pa.uuid()),
        ms=pa.array([36_000_000, None], pa.time32("ms")),
        time=pa.array([37_800_250_000, 0], pa.time64("us")),
    )
    found = Result(spark, folder)
    assert found.types.items() >= alone.types.items()
    assert [{name: row[name] for name in plain} for row in found.good] == alone.good
    assert [list(row.values())[len(plain) :] for row in found.good] == [
        ["2024-01-01T10:00:00.123456789", "2024-01-01T10:00:00.000000000"]
        + [[{"at": "2024-01-01T10:00:00.000000001"}], str(ID), "10:00:00", "10:30:00.25"],
        ["1969-12-31T23:59:59.999999999", None, None, None, None, "00:00:00"],
    ]
    cut = Result(spark, folder, options=TRUNCATE)
    assert (cut.types["at"], cut.types["utc"]) == ("timestamp_ntz", "timestamp")
    assert texts(cut, "at", "utc") == [
        ("1969-12-31 23:59:59.999999", None),
        ("2024-01-01 10:00:00.123456", "2024-01-01 10:00:00"),
    ]


def test_time_alone_is_read(spark, pa, save):
    assert Result(spark, save("a", t=[datetime.time(9, 5)])).good == [{"t": "09:05:00"}]


@pytest.mark.parametrize("int96", [False, True])
@pytest.mark.parametrize(
    ("contract", "rule"),
    [
        ("model: {fields: [{name: id, type: int}, {name: at, type: timestamp}]}", "at_type"),
        ("version: 1.0.0", "line_parsed"),
    ],
)
def test_nanoseconds_are_quarantined(spark, pa, save, tmp_path, int96, contract, rule):
    at = pa.array([TEN + 123456000, TEN + 123456789, None], pa.timestamp("ns", "UTC"))
    folder = save("a", int96, id=[1, 2, 3], at=at)
    before = spark.conf.get("spark.sql.parquet.enableVectorizedReader")
    run_contract(contract_from(tmp_path, contract), spark, source=folder, target=tmp_path / "t")
    good, bad = delta(spark, tmp_path / "t"), delta(spark, tmp_path / "t_quarantine")
    assert values(good.selectExpr("id", "unix_micros(at) at")) == [(1, TEN // 1000 + 123456), (3, None)]
    assert failures(bad) == [(rule,)] and "10:00:00.123456789" in repr(bad.collect())
    assert spark.conf.get("spark.sql.parquet.enableVectorizedReader") == before


def test_int96_that_cannot_be_quarantined_stops_unless_it_may_be_cut(spark, pa, save, tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "MAX_INT96_ROWS", 1)
    monkeypatch.setattr(columnar, "_EARLY_BYTES", 0)
    at = pa.array([TEN + 1, TEN + 2], pa.timestamp("ns"))
    for column in (pa.ListArray.from_arrays([0, 1, 2], at), at):
        folder = save("a", True, id=[1, 2], at=column)
        with pytest.raises(RunError, match=r"(?s)'at' in .*a.parquet.*truncate_nanoseconds"):
            Result(spark, folder)
    assert texts(Result(spark, folder, options=TRUNCATE), "at") == [("2024-01-01 10:00:00",)] * 2
    contract = contract_from(tmp_path, "transformations: [{drop: {columns: [at]}}]")
    assert ledger(run_contract(contract, spark, source=folder, dry_run=True)) == (2, 0, 0, 0, 2)


def test_files_that_disagree_load_through_the_model(spark, pa, save, tmp_path):
    save(
        "a",
        qty=pa.array([1], pa.int32()),
        note=pa.array([None], pa.null()),
        n=[1.0],
        z=pa.array([None], pa.float64()),
    )
    folder = save("b", QTY=[2**40], note=["x"], n=["2"], z=[True], more=[1])
    found = Result(spark, folder, expected={"n": "int"})
    assert found.types == {"qty": "bigint", "note": "string", "n": "string", "z": "boolean", "more": "bigint"}
    assert {name: [p[-9:] for p in paths] for name, paths in found.source.lacking.items()} == {
        "more": ["a.parquet"]
    }
    contract = contract_from(tmp_path, "model: {fields: [{name: qty, type: long}, {name: n, type: int}]}")
    run_contract(contract, spark, source=folder, target=tmp_path / "t")
    assert values(delta(spark, tmp_path / "t"), "qty", "n", "note", "z") == [
        (1, 1, None, None),
        (2**40, 2, "x", True),
    ]
    with pytest.raises(RunError, match=r"column 'n': double in .*a.parquet; string in .*b.parquet"):
        Result(spark, folder)


def test_errors_name_the_file_or_the_column_and_a_remedy(spark, pa, save, tmp_path):
    with pytest.raises(RunError, match=r"(?s)column 'half' in .*a.parquet.*Write the file without"):
        Result(spark, save("a", half=pa.array([1.0]).cast(pa.float16())))
    folder = save("a", n=list(range(500)))
    whole, contract = (folder / "a.parquet").read_bytes(), contract_from(tmp_path, "version: 1.0.0")
    for damaged in (whole[:100], whole[:4] + b"\xff" * 200 + whole[204:]):
        write(folder, {"b.parquet": damaged})
        with pytest.raises(RunError, match=r"(?s)b\.parquet.*replace it"):
            run_contract(contract, spark, source=folder, dry_run=True)


def test_clean_files_take_two_jobs(spark, pa, save):
    for name in "ab":
        folder = save(name, at=pa.array([1], pa.timestamp("us", "UTC")))
    assert jobs_started(spark, lambda: Result(spark, folder)) == 2 + 1
