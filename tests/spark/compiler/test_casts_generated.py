"""Generated text through the casts, against Python's own reading of it."""

import datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakelogic_spark.compiler.casts.convert import cast
from lakelogic_spark.sql.types import STRING, parse_type
from tests.helpers import few_examples, frame

BAD = "<quarantined>"
NUMBER = r"[+-]?([0-9]{1,22}(\.[0-9]{0,12})?|\.[0-9]{1,12})([eE][+-]?[0-9])?"
numbers = st.from_regex(NUMBER, fullmatch=True) | st.integers(-(2**31) - 2, 2**31 + 2).map(str)
near_misses = st.builds(str.__add__, numbers, st.sampled_from(["d", "f", "L", "-", "%", "e", " 1", "_0"]))
days = st.tuples(st.integers(1583, 9999), st.integers(0, 13), st.integers(0, 32)).map(
    lambda d: "{}-{:02}-{:02}".format(*d)
)


def whole(text, bits):
    number = Decimal(text)
    return int(number) if number == int(number) and -(2 ** (bits - 1)) <= number < 2 ** (bits - 1) else BAD


def cents(text):
    number = Decimal(text).quantize(Decimal("0.01"), ROUND_HALF_UP, Context(prec=60))
    return number if abs(number) < 10**7 else BAD


def converted(spark, texts, kind):
    done = cast("text", STRING, parse_type(kind))
    rows = frame(spark, "text string", [(text,) for text in texts]).selectExpr("text", done.value, done.ok())
    return {text: value if ok else BAD for text, value, ok in rows.collect()}


@pytest.mark.parametrize(
    ("kind", "oracle"),
    [
        ("int", partial(whole, bits=32)),
        ("bigint", partial(whole, bits=64)),
        ("decimal(9,2)", cents),
        ("double", float),
    ],
)
@few_examples(5)
@given(good=st.lists(numbers, min_size=40, max_size=80), odd=st.lists(near_misses, min_size=5, max_size=10))
def test_a_number_keeps_its_value_or_is_refused(spark, kind, oracle, good, odd):
    assert converted(spark, good + odd, kind) == {text: oracle(text) for text in good} | dict.fromkeys(
        odd, BAD
    )


@few_examples(5)
@given(texts=st.lists(days, min_size=40, max_size=80))
def test_a_day_is_read_if_the_calendar_has_it(spark, texts):
    def day(text):
        try:
            return datetime.date.fromisoformat(text)
        except ValueError:
            return BAD

    assert converted(spark, texts, "date") == {text: day(text) for text in texts}


@few_examples(5)
@given(floats=st.lists(st.floats(allow_nan=False), min_size=40, max_size=80))
def test_every_double_survives_its_shortest_text(spark, floats):
    assert converted(spark, map(repr, floats), "double") == {repr(number): number for number in floats}
