"""Each kind of clause, with a passing row, a failing row and NULL."""

import ipaddress

import pytest

from lakelogic_spark import DataError, apply_contract, run_contract
from tests.helpers import failures, frame, values
from tests.odcs import odcs_table

pytestmark = pytest.mark.usefixtures("interpreted")


def options(logical, text):
    return f"logicalType: {logical}, logicalTypeOptions: {{{text}}}"


def metric(name, arguments=""):
    return f"logicalType: string, quality: [{{metric: {name}, mustBe: 0, arguments: {{{arguments}}}}}]"


PRICED = "{name: price, physicalType: 'numeric(5,2)', logicalTypeOptions: {minimum: 0}}"
# The property, a value that passes, one that fails, and the end of its rule's name. NULL fails only the first six.
SIMPLE = [
    ("logicalType: string, required: true", "a", None, "required"),
    ("physicalType: TEXT NOT NULL", "a", None, "required"),
    ("required: true", "a", None, "required"),
    ("logicalType: string, primaryKey: true", "a", None, "required"),
    (metric("nullValues"), "a", None, "nullValues"),
    (metric("missingValues", "missingValues: [null, N/A]"), "a", "N/A", "missingValues"),
    (metric("invalidValues", "validValues: [a, bb], pattern: '^.$'"), "a", "bb", "invalidValues"),
    ("physicalType: INT, quality: [{rule: validValues, validValues: [1, 2]}]", "2", "3", "accepted_values"),
    ("logicalType: number, enum: [{value: 1.5}, {value: 2}]", "2.0", "2.5", "accepted_values"),
    ("physicalType: \"enum('a','b''c')\"", "b'c", "b", "enum"),
    (options("string", r"pattern: '^(?P<a_b>.)\k<a_b>$'"), "aa", "ab", "pattern"),
    ("physicalType: NVARCHAR(2)", "ab", "abc", "type"),
    ("physicalType: 'NUMBER(3,1)'", "99.9", "100", "type"),
    ("physicalType: uuid", "123e4567-e89b-12d3-a456-426614174000", "123e4567", "uuid"),
    ("logicalType: time", "23:59:59", "24:00:00", "time"),
    (options("string", "minLength: 2"), "ab", "a", "min_length"),
    (options("string", "maxLength: 2"), "ab", "abc", "max_length"),
    (options("string", r"pattern: 'b\d$'"), "ab1", "ab1\n", "pattern"),
    (options("string", r"pattern: '^\s[a[]{1}x{y}$'"), "\xa0[x{y}", "a[x{y}", "pattern"),
    (options("string", "format: email"), "a@example.org", "a@example", "email"),
    (options("string", "format: uri"), "urn:a:b", "a b", "uri"),
    (options("string", "format: ipv4"), "10.0.0.255", "10.0.0.256", "ipv4"),
    (options("string", "format: hostname"), "a.example.org", "-a.example.org", "hostname"),
    (options("integer", "format: i8"), "-128", "128", "type"),
    (options("integer", "format: u8"), "255", "-1", "u8"),
    (options("integer", "format: u64"), str(2**64 - 1), str(2**64), "u64"),
    (options("integer", "format: u64"), "1.0", "1.5", "type"),
    ("logicalType: integer, physicalType: 'NUMBER(38)'", "1" * 30, "1" * 30 + ".5", "type"),
    (options("string", "format: date"), "2020-02-29", "2021-02-29", "date"),
    (options("integer", "minimum: 1"), "1", "0", "range"),
    (options("integer", "maximum: 1"), "1", "2", "range"),
    (options("integer", "exclusiveMinimum: 1"), "2", "1", "exclusive_min"),
    (options("integer", "maximum: 2, exclusiveMaximum: true"), "1", "2", "exclusive_max"),
    (options("number", "multipleOf: 0.1"), "0.3", "0.35", "multiple_of"),
    (options("integer", "multipleOf: 5"), "-10", "11", "multiple_of"),
    (options("date", "format: dd/MM/yyyy, minimum: '2024-02-01'"), "01/02/2024", "02/01/2024", "range"),
]
NESTED = [
    (options("array", "minItems: 1"), "[1]", "[]", "min_items"),
    (options("array", "maxItems: 1"), "[1]", "[1, 2]", "max_items"),
    (options("array", "uniqueItems: true"), "[1, 2]", "[1, 1]", "unique_items"),
    (options("vector", "dimensions: 2"), "[1, 2]", "[1]", "dimensions"),
    (options("object", "required: [a]"), '{"a": 1}', '{"b": 1}', "a_required"),
    ("logicalType: object, required: [a]", '{"a": 1}', '{"b": 1}', "a_required"),
    (options("object", "maxProperties: 1"), '{"a": 1}', '{"a": 1, "b": 2}', "max_properties"),
    (
        f"{options('object', 'minProperties: 2')}, properties: [{{name: a}}, {{name: b}}]",
        '{"a": 1, "b": 2}',
        '{"a": 1}',
        "min_properties",
    ),
    (
        "logicalType: object, properties: [{name: a, required: true}, {name: b}]",
        '{"a": 1}',
        '{"b": 1}',
        "a_required",
    ),
    (
        "logicalType: object, properties: [{name: a, physicalType: varchar(1)}]",
        '{"a": "x"}',
        '{"a": "xy"}',
        "type",
    ),
    (
        "logicalType: array, items: {logicalType: integer, required: true}",
        "[]",
        "[1, null]",
        "element_required",
    ),
    (
        f"logicalType: array, items: {{properties: [{PRICED}]}}",
        '[{"price": 0}, {}, null]',
        '[{"price": 1}, {"price": -0.01}]',
        "element.price_min",
    ),
    ("logicalType: map, map: {key: {enum: [a]}, value: {}}", '{"a": 1}', '{"b": 1}', "key_accepted_values"),
    (
        f"physicalType: 'MAP<STRING, ARRAY<INT>>', map: {{value: {{items: {{{options('integer', 'maximum: 9')}}}}}}}",
        '{"a": [9]}',
        '{"a": [1], "b": [10]}',
        "value.element_max",
    ),
]


@pytest.mark.parametrize(("cases", "refuse_null"), [(SIMPLE, 6), (NESTED, 0)], ids=["simple", "nested"])
def test_row_clauses(spark, tmp_path, cases, refuse_null):
    """Each column has its passing value in every row but two of its own."""
    names = [f"c{n}" for n in range(len(cases))]
    contract = odcs_table(tmp_path, {name: case[0] for name, case in zip(names, cases, strict=True)})
    assert [clause for clause in contract.clauses if not clause.enforced] == []
    good, rows, expected = [case[1] for case in cases], [], []
    for n, (_, _, bad, rule) in enumerate(cases):
        rows += [
            (f"{n} {what}", *good[:n], value, *good[n + 1 :])
            for what, value in (("bad", bad), ("null", None))
        ]
        expected += [(f"{n} {what}", rule) for what in ("bad", "null")[: 1 + (n < refuse_null)]]
    split = apply_contract(
        contract, frame(spark, ", ".join(f"{n} string" for n in ["row", *names]), [("good", *good), *rows])
    )
    found = [
        (row, *(rule[len(row.split()[0]) + 2 :] for rule in rules))
        for row, *rules in failures(split.bad, "row")
    ]
    assert sorted(found) == sorted(expected)
    assert split.good.count() == len(rows) + 1 - len(expected)


def test_ipv6_agrees_with_pythons_own_parser(spark, tmp_path):
    def is_valid(text):
        try:
            return bool(ipaddress.IPv6Address(text).packed)
        except ValueError:
            return False

    groups = [":".join(["1f"] * n) for n in range(10)]
    texts = {*groups[1:], *(f"{a}::{b}" for a in groups for b in groups), "1::2::3", "12345::", ":1", "g::"}
    texts |= {
        f"{start}1.2.3.4" for start in ("::", "::ffff:", "1:2:3:4:5:6:", "1:2:3:4:5:6:7:", "1:2:3:4:5::")
    }
    contract = odcs_table(tmp_path, {"a": options("string", "format: ipv6")})
    split = apply_contract(contract, frame(spark, "a string", [(text,) for text in texts]))
    assert {text for (text,) in values(split.good)} == set(filter(is_valid, texts))


def test_metrics_queries_and_operators(spark, tmp_path):
    cases = {
        "metric: nullValues, mustBeLessThan: 2": (2, False),
        "metric: nullValues, mustBeLessOrEqualTo: 25, unit: percent": (25.0, True),
        "metric: missingValues, arguments: {missingValues: [C]}, mustBe: 3": (3, True),
        "metric: invalidValues, arguments: {validValues: [A]}, mustNotBe: 3": (3, False),
        "metric: invalidValues, arguments: {pattern: '[AB]'}, mustBeBetween: [0, 1]": (1, True),
        "metric: duplicateValues, mustNotBeBetween: [2, 5]": (2, False),
        "rule: duplicateCount, mustBeGreaterThan: 1, mustBeLessThan: 2": (2, False),
        "metric: duplicateValues, arguments: {properties: [code, n]}, mustBe: 1": (1, True),
        "metric: rowCount, mustBeGreaterOrEqualTo: 8": (8, True),
        "type: sql, query: 'SELECT count(${property}) FROM {object};', mustBe: 6": (6, True),
        "type: sql, query: 'SELECT max(n) > 5 FROM t', mustBe: false": (False, True),
        "type: sql, query: 'SELECT max(n) FROM {table} WHERE n > 5', mustBeLessThan: 9": (None, False),
    }
    quality = ", ".join(f"{{{text}, severity: low}}" for text in cases)
    contract = odcs_table(
        tmp_path, {"code": f"logicalType: string, quality: [{quality}]", "n": "physicalType: int"}
    )
    rows = list(zip([*"AAABBC", None, None], [1, 1, 2, None, None, 1, 1, 1], strict=True))
    report = run_contract(contract, spark, source=frame(spark, "code string, n int", rows), dry_run=True)
    assert [(rule.value, rule.passed) for rule in report.dataset_rules] == list(cases.values())


@pytest.mark.parametrize(
    ("clause", "passing"), [("unique: true", [1, 2, None, None]), ("primaryKey: true", [1, 2, None])]
)
def test_a_repeated_key_stops_the_batch(spark, tmp_path, clause, passing):
    def run(ids):
        rows = frame(spark, "id int", [(n,) for n in ids])
        return run_contract(
            odcs_table(tmp_path, {"id": f"logicalType: integer, {clause}"}), spark, source=rows, dry_run=True
        )

    assert run(passing).rows.quarantined == clause.startswith("primary")
    with pytest.raises(DataError, match=r"shop.odcs.yaml:\d+:\d+: error: dataset rule 'id_unique' failed"):
        run([1, 1])
