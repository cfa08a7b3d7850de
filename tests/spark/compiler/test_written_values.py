"""Values from variables and from YAML, as Spark compares them."""

import pytest

from lakelogic_spark import apply_contract, load_contract
from tests.helpers import contract_from, frame, values, write


@pytest.mark.parametrize("who", ["O'Brien", "x' OR '1' = '1", 'C:\\new "a" `b`\\'])
def test_a_variable_inside_a_string_stays_text(spark, tmp_path, who):
    text = """
        transformations:
          - filter: name = '{who}' AND name = "{who}" AND name = r'{who}'
          - sql: SELECT name AS `{who}` FROM source
    """
    contract = load_contract(write(tmp_path / "c.yaml", text), variables={"who": who})
    good = apply_contract(contract, frame(spark, "name string", [(who,), ("x",)])).good
    assert (good.columns, values(good)) == ([who], [(who,)])


@pytest.mark.parametrize(
    ("kind", "listed", "value", "shown"),
    [("string", "[0, 1.5]", "1.50", "'0', '1.5'"), ("double", "['0', '1.5']", "2", "0, 1.5")],
)
def test_the_reason_shows_accepted_values_as_they_were_compared(spark, tmp_path, kind, listed, value, shown):
    contract = contract_from(
        tmp_path, f"model: {{fields: [{{name: tip, type: {kind}, accepted_values: {listed}}}]}}"
    )
    bad = apply_contract(contract, frame(spark, "tip string", [(value,), ("1.5",)])).bad
    assert values(bad, "_lakelogic_errors") == [
        ((f"[pre] Rule failed: tip_accepted_values (tip IN ({shown}))",),)
    ]
