import bz2
import csv
import gzip
import io
import json
import random
from collections import Counter

import pytest

from lakelogic_spark.errors import RunError
from lakelogic_spark.sources.files import sampling as lines
from lakelogic_spark.sources.registry import open_source
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql import hidden
from tests.spark.sources.reading import Result, jobs_started, write

CLEAN = 'id,name,note\n007,Zoë,"a, ""b"" €"\n12345678901234567890123,Bo,\n'
ROWS = [("007", "Zoë", 'a, "b" €'), ("12345678901234567890123", "Bo", None)]
FILLER = "".join(f"{n},name {n},plain\n" for n in range(6000))
FILLER_ROWS = Counter((str(n), f"name {n}", "plain") for n in range(6000))
assert len(FILLER) > lines.HEAD_BYTES


@pytest.mark.main_path
def test_a_file_gives_the_same_rows_however_it_was_saved(spark, tmp_path):
    semicolons = 'id;name;note\n007;Zoë;"a, ""b"" €"\n12345678901234567890123;Bo;\n'
    files = {
        "a clean [1]+%41.csv": CLEAN,
        "bom_crlf.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "cr.csv": CLEAN.replace("\n", "\r").rstrip(),
        "empty_rows.csv": CLEAN.replace("\n", '\n\n,,\n  \n"","",""\n'),
        "gzip.csv.gz": gzip.compress(CLEAN.encode()),
        "bzip.csv.bz2": bz2.compress(CLEAN.encode()),
        "sep_line.csv": "sep=;\n" + semicolons,
        "title.csv": "Customers,,\nExported:,2024-01-05\n\n" + CLEAN,
        "order.tsv": ' Note \tNAME\tid\na, "b" €\tZoë\t007\n\tBo\t12345678901234567890123\n',
        "utf16.csv": CLEAN.replace("\n", "\r\n").encode("utf-16"),
        "windows.csv": CLEAN.encode("cp1252"),
    }
    found = Result(spark, write(tmp_path, files), expected=["id", "name", "note"])
    assert found.columns == ["id", "name", "note"]
    assert {name: sorted(rows) for name, rows in found.by_file.items()} == dict.fromkeys(files, ROWS)
    assert not found.bad
    assert sorted(found.detected["encoding"]) == ["utf-16-le", "utf-8", "windows-1252"]
    assert "title.csv: 2 rows above the header" in found.warnings
    assert "skip_rows: 3" in found.warnings
    assert "windows.csv: not UTF-8" in found.warnings


def test_csv_spectrum(spark, shared_data):
    folder = shared_data / "csv_spectrum"
    found = Result(spark, folder / "csvs")
    cases = sorted((folder / "json").glob("*.json"))
    assert len(cases) == 11
    for case in cases:
        wanted = [
            {key: value.replace("\r\n", "\n") for key, value in row.items() if value}
            for row in json.loads(case.read_text())
        ]
        rows = found.by_file[f"{case.stem}.csv"]
        got = [{k: v for k, v in zip(found.columns, row, strict=True) if v is not None} for row in rows]
        assert sorted(got, key=lambda row: sorted(row.items())) == sorted(
            wanted, key=lambda r: sorted(r.items())
        )
    assert not found.bad


@pytest.mark.parametrize("seed", range(8))
def test_random_tables_in_random_dialects(spark, tmp_path, seed):
    chance = random.Random(seed)
    delimiter = ",;\t|"[seed % 4]
    encoding = ["utf-8", "cp1252", "utf-16", "utf-8-sig", "utf-16-be", "utf-32", "utf-8", "utf-8"][seed]
    pieces = [*"ab 1,;\t|\"'\\#é€$", '""', "${x}", "NULL", *(["\n", "\n\n"] if seed % 3 else [])]
    pieces += [] if encoding == "cp1252" else ["😀", "\u010a", "\u2028"]
    names = [f"col {n}" for n in range(chance.randint(2, 6))]
    tables = {}
    for number in range(5):
        size = 2500 if number == 0 and seed > 4 else chance.randint(1, 30)
        cells = [
            ["".join(chance.choices(pieces, k=chance.randint(0, 6))) for _ in names] for _ in range(size)
        ]
        for row in cells:
            row[chance.randrange(len(names))] += "é"
        text = io.StringIO()
        quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        ending = chance.choice(["\n", "\r\n"])
        csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending).writerows(
            [names, *cells]
        )
        write(tmp_path, {f"{number}.csv": text.getvalue().encode(encoding)})
        tables[f"{number}.csv"] = Counter(tuple(cell or None for cell in row) for row in cells)
    found = Result(spark, tmp_path, options={"multiLine": "true"})
    assert (found.columns, found.bad) == (names, {})
    assert {name: Counter(rows) for name, rows in found.by_file.items()} == tables


@pytest.mark.main_path
def test_bad_lines_keep_their_text_and_cost_no_other_row(spark, tmp_path):
    bad = {
        "2,short": "has 2 fields where 3 are expected",
        "3,x,y,extra": "has 4 fields where 3 are expected",
        "4,Smith, John,": "has 4 fields",
        '5,"never closed,x': "never closed",
        '8,"a"b,x': "text after its closing quote",
        '10,"stray,x\n11,b,x\n12,c",x': "multiline: true",
        '14,x,"last': "never closed",
    }
    texts = list(bad)
    good = ["1,é,x", '6,5" pipe,x', '7,"two\n\nlines",x', '9,"",x', "15,z,x"]
    ordered = [good[0], *texts[:4], *good[1:3], texts[4], good[3], texts[5], "13,\0,x", texts[6], good[4]]
    content = "\n".join(["id,a,b", *ordered]).encode().replace(b"\0", b"\xff")
    found = Result(spark, write(tmp_path, {"a.csv": content}) / "a.csv")
    wanted = [("1", "é"), ("6", '5" pipe'), ("7", "two\n\nlines"), ("9", None), ("15", "z")]
    assert found.rows == Counter((*row, "x") for row in wanted)
    bad["13,\ufffd,x"] = "bytes that are not utf-8"
    assert found.bad.keys() == bad.keys()
    assert all(bad[raw] in cause for raw, cause in found.bad.items())
    frame = found.source.frame
    assert (frame.count(), frame.where(f"{hidden.CAUSE} IS NOT NULL").count()) == (13, 8)


@pytest.mark.main_path
def test_what_first_appears_beyond_the_sample_is_still_read_right(spark, tmp_path):
    start = "id,name,note\n" + FILLER
    files = {
        "break.csv": start + '-1,"two\n-2,x,y\nlines",z\n',
        "unclosed.csv": start + '-1,"oops,z\n-2,x,y\n',
        "windows.csv": (start + "-1,Zoë,€\n").encode("cp1252"),
        "joined.csv": start + "id,name,note\n-1,a,b\n",
    }
    found = Result(spark, write(tmp_path, files))
    assert {name: list(Counter(rows) - FILLER_ROWS) for name, rows in found.by_file.items()} == {
        "break.csv": [("-1", "two\n-2,x,y\nlines", "z")],
        "unclosed.csv": [("-2", "x", "y")],
        "windows.csv": [("-1", "Zoë", "€")],
        "joined.csv": [("-1", "a", "b")],
    }
    assert {len(rows) for rows in found.by_file.values()} == {6001}
    assert list(found.bad) == ['-1,"oops,z']
    assert "joined.csv: the header is repeated" in found.warnings


def test_large_files_are_split_and_records_survive_the_cuts(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "SMALL_BYTES", 1000)
    broken = "".join(f'{n},"a\nb\n{n}",c\n' for n in range(3000))
    write(tmp_path, {"clean.csv": "Title\nid,name,note\n" + FILLER})
    write(tmp_path, {"breaks.csv": ("id,name,note\n" + broken).encode("utf-16")})
    spark.conf.set("spark.sql.files.maxPartitionBytes", "20001")
    try:
        clean, breaks = Result(spark, tmp_path / "clean.csv"), Result(spark, tmp_path / "breaks.csv")
        assert clean.source.frame.rdd.getNumPartitions() > 5
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert (clean.rows, clean.detected["splittable"]) == (FILLER_ROWS, True)
    assert breaks.rows == Counter((str(n), f"a\nb\n{n}", "c") for n in range(3000))


def test_the_parser_for_heavily_quoted_files_is_as_strict_as_the_other(spark, tmp_path):
    chance = random.Random(1)
    odd = {"x" + "".join(chance.choices('""",,a \\#', k=chance.randint(1, 9))) for _ in range(3000)}
    odd = "".join(f"{line}\n{line[1:]}\n" for line in sorted(odd))
    write(tmp_path, {"plain.csv": "a,b\n" + "1,2\n" * 20_000 + odd})
    write(tmp_path, {"quoted.csv": "a,b\n" + '"1","2"\n' * 20_000 + odd})
    options = {"multiline": False, "encoding": "utf-8"}
    plain, quoted = (Result(spark, tmp_path / name, options=options) for name in ("plain.csv", "quoted.csv"))
    assert len(plain.bad) > 1000 and len(plain.rows) > 200
    assert (quoted.rows, quoted.bad) == (plain.rows, plain.bad)


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        pytest.param(
            "junk\n1||2\n# note\n1||2\n'x||y'|| NA \n",
            {
                "sep": "||",
                "header": "false",
                "skip_rows": 2,
                "comment": "#",
                "quote": "'",
                "nullValue": "NA",
            },
            [("1", "2"), ("x||y", None)],
            id="stated options, and a row that equals a skipped one",
        ),
        pytest.param('a,b\n"x,y"\n', {"quote_char": ""}, [('"x', 'y"')], id="no quoting"),
        pytest.param(
            'a,b\n"say \\"hi\\"","c:\\\\"\n1,c:\\d\n',
            {},
            [('say "hi"', "c:\\"), ("1", "c:\\d")],
            id="backslashes, as Spark writes them",
        ),
        pytest.param("a,b\nж,1\n".encode("cp1251"), {"encoding": "cp1251"}, [("ж", "1")], id="cyrillic"),
        pytest.param(
            'a, b,\n1, "x, y",\n2, z,\n', {}, [("1", "x, y"), ("2", "z")], id="spaces and last comma"
        ),
        pytest.param('a\nx\na\n""\n\n', {}, [("x",), ("a",), (None,)], id="one column that holds its name"),
    ],
)
def test_dialects(spark, tmp_path, content, options, rows):
    found = Result(spark, write(tmp_path, {"a.csv": content}) / "a.csv", expected=["a", "b"], options=options)
    assert (found.columns, found.rows, found.bad) == (["a", "b"][: len(rows[0])], Counter(rows), {})


def test_files_with_other_columns_lose_none(spark, tmp_path):
    files = {"1.csv": "a.b,`${x}`\n1,2\n", "2.csv": "_metadata,A.B\n3,4\n", "3.csv": "", "4.csv": "\n"}
    found = Result(spark, write(tmp_path, files))
    assert found.columns == ["a.b", "`${x}`", "_metadata"]
    assert found.rows == Counter([("1", "2", None), ("4", None, "3")])
    assert "only some files" in found.warnings


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK\x03\x04\0\0", "Excel workbook"),
        (gzip.compress(b"a,b\n"), "does not end in .gz"),
        ("id,ID\n1,2\n", "names 'id' more than once"),
        ("__lakelogic_gate,b\n1,2\n", "reserved name"),
    ],
)
def test_files_that_cannot_be_read_are_refused(spark, tmp_path, content, message):
    with pytest.raises(RunError, match=message):
        Result(spark, write(tmp_path, {"a.csv": content}) / "a.csv")


def test_jobs_do_not_grow_with_the_number_of_files(spark, tmp_path):
    write(tmp_path, {f"{n}.csv": f"Report {n}\nid,name\n{n},x\n" for n in range(120)})
    assert (
        jobs_started(spark, lambda: open_source(spark, SourceSpec(Location(str(tmp_path / "1.csv")))).read())
        == 1
    )
    found = []
    assert jobs_started(spark, lambda: found.append(Result(spark, tmp_path))) <= 8
    assert found[0].rows == Counter((str(n), "x") for n in range(120))


def test_a_header_and_a_value_longer_than_the_sample(spark, tmp_path):
    names = [f"{n:0>250}" for n in range(300)]
    row = ['a,"b"' * 100_000, *map(str, range(299))]
    text = io.StringIO()
    csv.writer(text).writerows([names, row])
    found = Result(spark, write(tmp_path, {"a.csv": text.getvalue()}))
    assert (found.good, found.bad) == ([dict(zip(names, row, strict=True))], {})


@pytest.mark.parametrize("marker", ["", "none"])
def test_empty_value_tells_a_quoted_empty_field_from_an_absent_one(spark, tmp_path, marker):
    write(tmp_path, {"a.csv": 'a,b,\n1,"",""\n2,,\n"","",\n3,"""""",\n4, "" ,\n5,"x\n""",\n,,\n'})
    expected = [("1", marker), ("2", None), (marker, marker), ("3", '""'), ("4", marker), ("5", 'x\n"')]
    found = Result(spark, tmp_path, options={"emptyValue": marker})
    assert ([row[:2] for row in sorted(found.rows, key=repr)], found.bad) == (sorted(expected, key=repr), {})
