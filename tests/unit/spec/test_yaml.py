import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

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


texts = st.text(st.characters(exclude_categories=["Cs"]), max_size=12)
documents = st.dictionaries(
    texts,
    st.recursive(
        st.none() | st.booleans() | st.integers() | texts,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
        max_leaves=8,
    ),
    min_size=1,
    max_size=4,
)


class Quoting(yaml.SafeDumper):
    """Quotes all text, since YAML 1.1 and 1.2 disagree on what 1e3 is."""


Quoting.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))


@given(documents, st.booleans(), st.sampled_from(["\n", "\r\n"]))
def test_what_pyyaml_writes_is_read_back(document, flow, line_break):
    text = yaml.dump(document, Dumper=Quoting, default_flow_style=flow, line_break=line_break)
    assert parse(text, "a.yaml") == document


@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.from_regex(r"no|on|0[0-9]{2}|1\.[0-9]0|[A-Z]{2}", fullmatch=True)),
        min_size=1,
    )
)
def test_values_keep_their_line_and_their_spelling(entries):
    lines = [line for n, (gap, value) in enumerate(entries) for line in ["# note"] * gap + [f"k{n}: {value}"]]
    found = parse("\n".join(lines), "a.yaml")
    for key in found:
        assert lines[found.at(key).line - 1] == f"{key}: {found.spellings.get(key, found[key])}"
    assert len(found) == len(entries)


@settings(max_examples=400)
@given(
    st.lists(
        st.sampled_from(
            [
                *"a1:-[]{},#&*!|>'\"?%@\t\n \x00\xa0\x85",
                ": ",
                "- ",
                "\n  ",
                "<<",
                "---",
                "&x ",
                "*x",
                "!!str ",
            ]
        )
    )
)
def test_any_text_is_a_mapping_or_an_error_with_a_line(pieces):
    try:
        assert isinstance(parse("".join(pieces), "a.yaml"), dict)
    except SpecError as error:
        assert all(
            problem.location.file == "a.yaml" and problem.location.line >= 1 for problem in error.problems
        )
