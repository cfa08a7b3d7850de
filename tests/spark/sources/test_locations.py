import datetime
from collections import Counter

import pytest

from lakelogic_spark.errors import RunError, SpecError
from lakelogic_spark.sources.base import MissingInput
from lakelogic_spark.sources.files.listing import Listing
from lakelogic_spark.sources.registry import open_source
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql import hidden
from tests.spark.sources.reading import Result, write


def listed(spark, path, **settings):
    files = Listing.of(spark, SourceSpec(Location(str(path)), **settings)).files()
    return [file.path.rpartition("/")[2] for file in files]


@pytest.mark.main_path
def test_only_the_listed_files_are_loaded_whenever_another_arrives(spark, tmp_path):
    write(tmp_path, {"1.csv": "one", "day=2/2.csv": "two"})
    listing = Listing.of(spark, SourceSpec(Location(str(tmp_path))))
    files = listing.files()
    early = listing.load(spark.read.format("text"), files)
    write(tmp_path, {"3.csv": "three"})
    late = listing.load(listing.reader("text"), files)
    assert sorted(map(tuple, early.collect())) == sorted(map(tuple, late.collect())) == [("one",), ("two",)]


def test_which_files_a_location_stands_for(spark, tmp_path):
    names = ["g[1].csv", "g1.csv", "sub/b.CSV", "sub/c.txt", "README.md", "_SUCCESS"]
    write(tmp_path, dict.fromkeys(names, "a\n1\n"))
    assert listed(spark, tmp_path) == ["g1.csv", "g[1].csv", "b.CSV"]
    assert listed(spark, tmp_path / "g[1].csv") == ["g[1].csv"]
    assert listed(spark, tmp_path / "g[0-9].csv") == ["g1.csv"]
    assert listed(spark, tmp_path, pattern="*.{txt,CSV}") == ["b.CSV", "c.txt"]
    assert listed(spark, tmp_path, pattern="sub/*.txt") == ["c.txt"]
    assert listed(spark, tmp_path.as_uri(), options={"recursiveFileLookup": "false"}) == [
        "g1.csv",
        "g[1].csv",
    ]


@pytest.mark.main_path
def test_files_that_are_not_read_are_reported(spark, tmp_path):
    write(tmp_path, dict.fromkeys(["a.csv", "notes.md", "_SUCCESS", "._a.csv", "_old/b.csv"], "a\n1\n"))
    found = Result(spark, tmp_path)
    assert "notes.md" in found.warnings and "start with '_'" not in found.warnings
    write(tmp_path, {"sub/_x.csv": "a\n2\n"})
    assert "start with '_'" in Result(spark, tmp_path).warnings
    assert "start with '_'" in Result(spark, tmp_path / "sub" / "*.csv").warnings
    with pytest.raises(RunError, match="Rename the file"):
        Result(spark, tmp_path / "sub" / "_x.csv")


def test_absent_and_empty_locations(spark, tmp_path):
    for absent in (tmp_path / "no", tmp_path / "no.csv", tmp_path / "*.csv", "table:no_such_table"):
        with pytest.raises(MissingInput):
            Result(spark, absent)
    assert listed(spark, tmp_path) == []
    assert Result(spark, tmp_path, expected={"a": "int"}, format="parquet").types == {"a": "int"}
    found = Result(spark, write(tmp_path, {"a.csv": ""}) / "a.csv", expected={"a": "int"})
    assert (found.types, found.good) == ({"a": "string"}, [])


@pytest.mark.parametrize(
    ("names", "settings", "message"),
    [
        (["a.csv", "b.json"], {}, "holds csv and json files"),
        (["a.xlsx"], {}, "xlsx data, which is not supported"),
        (["a"], {}, "Set format"),
        (["a.json"], {"options": {"sep": ";"}}, "does not apply to json"),
    ],
)
def test_an_unclear_format_is_refused(spark, tmp_path, names, settings, message):
    with pytest.raises(SpecError, match=message):
        Result(spark, write(tmp_path, dict.fromkeys(names, "x")), **settings)


def test_a_subset_is_read_and_verified(spark, tmp_path):
    write(tmp_path, {"day=01/a b.csv": "a\n1\n", "day=02/é.csv": "a\n2\n", "day=03/c+.csv": "a\n3\n"})
    files = Listing.of(spark, SourceSpec(Location(str(tmp_path)))).files()
    found = Result(spark, tmp_path, files=files[1:])
    assert found.rows == Counter([("2", "02"), ("3", "03")])
    assert {row[0] for row in found.source.frame.select(hidden.FILE).collect()} == {f.path for f in files[1:]}
    write(tmp_path, {"day=01/a b.csv": "a\n11\n", "new.csv": "a\n4\n"})
    found.source.verify()
    write(tmp_path, {"day=02/é.csv": "a\n22\n"})
    with pytest.raises(RunError, match="é.csv changed"):
        found.source.verify()
    (tmp_path / "day=02/é.csv").unlink()
    with pytest.raises(RunError, match="é.csv was removed"):
        found.source.verify()


@pytest.mark.main_path
@pytest.mark.parametrize("format", ["parquet", "orc"])
def test_columnar_folders_keep_every_column(spark, tmp_path, format):
    root = tmp_path / "outside=1"
    first = spark.sql("SELECT 1 id, 'x' a, 2024 y, '007' code, 'a:b/c+' t, DATE '2024-01-05' d")
    second = spark.sql("SELECT 2 ID, 'z' _metadata, 2025 y, '1' code, string(NULL) t, DATE '2024-01-06' d")
    for frame in (first, second):
        frame.write.format(format).mode("append").partitionBy("y", "code", "t", "d").save(str(root))
    found = Result(spark, root)
    assert found.columns == ["id", "a", "_metadata", "y", "code", "t", "d"]
    assert found.rows == Counter(
        [
            (1, "x", None, 2024, "007", "a:b/c+", datetime.date(2024, 1, 5)),
            (2, None, "z", 2025, "1", None, datetime.date(2024, 1, 6)),
        ]
    )
    assert (found.source.pinned, found.detected) == (True, {"format": format, "files": 2})
    spark.sql("SELECT 'text' id").write.format(format).save(str(root / "more"))
    with pytest.raises(RunError, match="disagree on the type"):
        Result(spark, root)


@pytest.mark.parametrize("format", ["csv", "json", "parquet"])
def test_a_colon_in_a_name(spark, tmp_path, format):
    spark.sql("SELECT 'x' a").write.format(format).option("header", "true").save(str(tmp_path / "w"))
    content = next((tmp_path / "w").glob("part*")).read_bytes()
    folder = write(tmp_path / "in", {f"2024-01-01T10:00:00.{format}": content, f"b.{format}": content})
    assert Result(spark, folder).by_file == {
        f"2024-01-01T10:00:00.{format}": [("x",)],
        f"b.{format}": [("x",)],
    }
    assert Result(spark, folder, pattern="b*").good == [{"a": "x"}]
    assert Result(spark, folder / f"2024-01-01T10:00:00.{format}").good == [{"a": "x"}]
    assert Result(spark, tmp_path / "i?" / f"2*.{format}").good == [{"a": "x"}]
    with pytest.raises(RunError, match="00:00.*because of the colon"):
        Result(spark, write(folder, {f"c[1] 00:00.{format}": content}), pattern="c*")


@pytest.mark.parametrize(
    ("name", "content", "other"),
    [
        ("z.csv", b'a,b\n1,"x \\"y\\""\n2,"c:\\\\"\n', "a,b\n1,2\n"),
        ("z.csv", b'a,b\n1,"x"y\n2,"p\nq"\n,\n3,5" pipe\na,b\n', "a,b\n1,2\n"),
        ("z.csv", b"a,b\n" + b"1,caf\xe9\n" * 25 + "2,é\n".encode(), b"a,b\n1,\xe9\n"),
        ("z.json", b'{"\\u0061": 1}\n', '{"a": 0}'),
        ("z.json", b'{"a": \n{"a": 1, "b": NaN}\n{"a": 2}\n', '{"a": 0}'),
    ],
)
def test_rows_do_not_depend_on_the_number_of_neighbours(spark, tmp_path, name, content, other):
    def read(count):
        files = {f"{n}{name}": other for n in range(count)} | {name: content}
        found = Result(spark, write(tmp_path / str(count), files))
        return found.types, sorted(map(repr, found.by_file[name])), found.bad

    assert read(1) == read(21)


def test_delta_is_pinned_and_a_view_is_not(spark, tmp_path):
    path = str(tmp_path / "t")
    spark.range(1).write.format("delta").save(path)
    source = open_source(spark, SourceSpec(Location(path))).read()
    spark.range(1).write.format("delta").mode("append").save(path)
    assert (source.format, source.version, source.pinned, source.frame.count()) == ("delta", 0, True, 1)
    with pytest.raises(SpecError, match="is a Delta table"):
        Result(spark, path, format="parquet")
    spark.range(2).createOrReplaceTempView("a_view_to_read")
    found = Result(spark, "table:a_view_to_read")
    spark.catalog.dropTempView("a_view_to_read")
    assert (found.rows, found.source.pinned) == (Counter([(0,), (1,)]), False)
