import pytest

from lakelogic_spark.errors import SpecError
from lakelogic_spark.spec.formats.yaml import parse


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("```yaml\nversion: 1\n```\n", "Remove the ``` lines"),
        ("version:\xa01\ninfo:\n  title: x\n", "Line 1 has a no-break space"),
    ],
)
def test_what_comes_with_pasted_text_is_named(text, hint):
    with pytest.raises(SpecError, match=hint):
        parse(text, "a.yaml")
