import pytest

from lakelogic_spark.compiler.casts.json_shape import Shape, is_document
from lakelogic_spark.sources.files.csv.layout import AmbiguousLayout, sniff, split_lines
from lakelogic_spark.sources.files.encodings import detect_encoding
from lakelogic_spark.spec.read_options import ReadOptions


def sniffed(text, expected="", **options):
    return sniff(split_lines(text, complete=True), ReadOptions(**options), expected.split())


@pytest.mark.parametrize(
    ("text", "expected", "delimiter", "names", "skipped"),
    [
        ("a,b\n1,2", "", ",", ("a", "b"), 1),
        ("a;b\n1,5;2,5\n3,5;4,5", "", ";", ("a", "b"), 1),
        ("a;b\nx,y;1\nz,w;2", "", ";", ("a", "b"), 1),
        ('"a,1"\t"b,2"\n"x,y"\t"z,w"', "", "\t", ("a,1", "b,2"), 1),
        ("a|b\n", "", "|", ("a", "b"), 1),
        ("a\nx;y\nz", "", ",", ("a",), 1),
        ("a\nx;y\nz;w", "a", ",", ("a",), 1),
        ("a\nSmith, John\nDoe, Jane", "a", ",", ("a",), 1),
        ("sep=:\na:b\n1:2", "", ":", ("a", "b"), 2),
        ("\n,,\n a , b \n1,2", "", ",", ("a", "b"), 3),
        ("'a','b'\n'1','x,y'", "", ",", ("a", "b"), 1),
        ('"a\nb",c\n1,2', "", ",", ("a\nb", "c"), 2),
        (",a\n0,x\n1,y", "", ",", ("_c0", "a"), 1),
        ("a,b,,\n1,2,,", "", ",", ("a", "b", None, None), 1),
        ("a,b,\n1,2", "", ",", ("a", "b"), 1),
        ("a,b\n1,2,\n3,4,", "", ",", ("a", "b", None), 1),
        pytest.param("a,b\nx,y,z\nu,v,w", "", ",", ("a", "b"), 1, id="a short header is no title"),
        ("Sales\na,b\n1,2", "", ",", ("a", "b"), 2),
        ("Sales, 2024\n\na;b;c\n1;2;3\n4;5;6", "", ";", ("a", "b", "c"), 3),
        ("Sales,,\nBy:,Ann,\n,,\na,b,c\n1,2,3", "", ",", ("a", "b", "c"), 4),
        ("Sales,2024,final\na,b,c\n1,2,3", "a B", ",", ("a", "b", "c"), 2),
        ('The "best\na,b\n1,2', "a b", ",", ("a", "b"), 2),
        ("Sales\n\na\n1", "a", ",", ("a",), 3),
        pytest.param("x,y\n1,sms\n2,email", "email", ",", ("x", "y"), 1, id="a value is no header"),
        pytest.param("x\nsms\n\nemail", "email", ",", ("x",), 1, id="nor is it after a blank line"),
        pytest.param("old,new\nid,name", "id name old", ",", ("old", "new"), 1, id="nor are two values"),
    ],
)
def test_layouts(text, expected, delimiter, names, skipped):
    layout = sniffed(text, expected).layout
    assert (layout.dialect.delimiter, layout.names, layout.skipped) == (delimiter, names, skipped)


def test_stated_options_win():
    layout = sniffed("sep=;\nSales\na;b|c\n1;2|3", delimiter="|", skip_rows=2).layout
    assert (layout.names, layout.skipped) == (("a;b", "c"), 3)
    assert sniffed("Sales\na,b\n1,2", skip_rows=0).layout.names == ("Sales",)
    assert sniffed("1,2,3", "a b", has_header=False).layout.names == ("a", "b", "_c2")


@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        ("1,2\n3,4", "", "looks like a row of data"),
        ("x,y\n3,4", "a b", "names none of the expected columns"),
        ("a;b;c, d\n1;2;3,5", "", "could be separated by ';' or by ','"),
    ],
)
def test_doubts_are_noted(text, expected, note):
    assert note in sniffed(text, expected).notes[0][0]


@pytest.mark.parametrize(
    ("text", "hint"),
    [("a,b;c\n1,2;3", "delimiter"), ('a,"b\n1,2', "quote_char"), ("a,A\n1,2", "has_header")],
)
def test_what_needs_a_guess_names_the_option(text, hint):
    with pytest.raises(AmbiguousLayout, match=hint):
        sniffed(text)


@pytest.mark.parametrize(
    "text",
    [
        "name\nSmith, John\nDoe, Jane",
        "Who\nCher\nSmith, John\nDoe, Jane\nRoe, Al",
        "tags\na;b\nc;d",
        "Name\nSmith,John\nDoe,Jane",
    ],
)
def test_one_column_is_not_taken_for_a_title(text):
    with pytest.raises(AmbiguousLayout, match="or for one column delimiter"):
        sniffed(text)
    layout = sniffed(text, delimiter="\t").layout
    assert (len(layout.names), layout.skipped) == (1, 1)


@pytest.mark.parametrize(
    "text", ["sales\nName,Qty\nAnn,1", "People\nname, city\nAnn, Rome", "Staff\nName,City\nAnn,Rome"]
)
def test_a_title_is_still_told_from_one_column(text):
    assert sniffed(text).titles == 1


@pytest.mark.parametrize("text", ["", "\n\n", ",,\n", "sep=;\n"])
def test_no_rows(text):
    assert sniffed(text) is None


@pytest.mark.parametrize(
    ("head", "stated", "name", "certain"),
    [
        (b"a,b\n", None, "utf-8", False),
        ("é\n".encode(), None, "utf-8", True),
        (b"\xe9\n", None, "cp1252", False),
        (b"\xe9\n\xc3\xa9\n", None, "utf-8", True),
        (b"a\n\xc3", None, "utf-8", False),
        (b"\xef\xbb\xbfa\n\xe9\n", None, "utf-8", True),
        ("a,b\n".encode("utf-16-le"), None, "utf-16-le", True),
        ("a,b\n".encode("utf-32-be"), None, "utf-32-be", True),
        ("\ufeffa".encode("utf-16-be"), "utf-16", "utf-16-be", True),
        ("é\n".encode(), "cp1251", "cp1251", True),
    ],
)
def test_encodings(head, stated, name, certain):
    found = detect_encoding(head, stated, complete=False)
    assert (found.name, found.certain) == (name, certain)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ("1 null -9007199254740993", "bigint"),
        ("1 0.5 1e3 NaN", "double"),
        ("0.5 9007199254740993", "string"),
        ("0.1234567890123456789", "string"),
        ("9223372036854775808", "string"),
        ("1e400", "string"),
        ("true 1", "string"),
        ("null", "string"),
        ("[] [1]", "array<bigint>"),
        ("[1] 1", "string"),
        ('{"a":1} {"b":true}', "struct<a:bigint,b:boolean>"),
        ('{"a":1} {"A":1}', "string"),
        ("{}", "string"),
    ],
)
def test_json_types(values, kind):
    shape = Shape()
    assert all(shape.learn(f'{{"v": {value}}}') for value in values.split())
    assert str(shape.fields["v"].type) == kind


@pytest.mark.parametrize(
    ("text", "document"),
    [
        ('{"a":1}\n{"a":2}', False),
        ('{"a":1\n{"a":2}\n', False),
        ('{"a":[\n{"a":2}\n{"a":3}', False),
        ('[]\n{"a":2}', False),
        ('[{"a":1}]', True),
        ('[\n{"a":1},\n{"a":2}\n]', True),
        ('{\n  "a": 1\n}', True),
        ('{"a": 1,\n "b": 2}', True),
        ('{"a": [\n{"b": 1},\n{"b": 2}\n]}', True),
    ],
)
def test_json_layouts(text, document):
    assert is_document(text) == document


@pytest.mark.parametrize(
    "encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
)
@pytest.mark.parametrize(
    "text", ["a\né\n", "id,n\n1,Zoë €5\n", "Größe\n\x1b[0m\x01é\n", "id\n" + "1\n" * 5000 + "“q”\n"], ids=len
)
def test_text_is_decoded_as_it_was_written(text, encoding):
    assert detect_encoding(text.encode(encoding)).decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("first", ["5€", "“a”", "😀"])
def test_wide_text_may_start_with_any_letter(first, encoding):
    assert detect_encoding(f"{first},id,name\n1,2,abc\n".encode(encoding)).name == encoding


def test_a_late_line_in_utf8_decides():
    assert detect_encoding(b"caf\xe9\n" * 50 + "café\n".encode()).name == "utf-8"
