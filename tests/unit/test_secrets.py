"""Secrets are hidden where they stand, and nothing else is."""

import pytest

from lakelogic_spark import SpecError, errors
from tests.helpers import contract_from


@pytest.fixture(autouse=True)
def no_secrets(monkeypatch):
    monkeypatch.setattr(errors, "_secrets", set())


@pytest.mark.parametrize(
    "url",
    [
        "h;accessToken=hush",
        "h?client_secret=hush",
        "h?sig=hush",
        "h?sslPassword=hush",
        "me:hush@h",
        "h;apiKey=hush",
    ],
)
def test_an_error_on_a_line_with_a_secret_does_not_show_it(tmp_path, url):
    with pytest.raises(SpecError) as raised:
        contract_from(tmp_path, f"source: {{pth: 'jdbc:sqlserver://{url}'}}")
    assert "pth" in str(raised.value) and "hush" not in str(raised.value)


def test_an_ordinary_word_is_hidden_only_as_a_secret():
    errors.keep_secret("postgres")
    intact = "run postgres-1 read jdbc:postgresql://h/postgres into /data/postgres/t as user postgres"
    assert errors.scrub(intact) == intact
    assert errors.scrub("//me:postgres@h?password=postgres&a") == "//me:***@h?password=***&a"
    assert errors.scrub("the driver refused 'postgres'", foreign=True) == "the driver refused '***'"


def test_any_other_secret_is_hidden_everywhere():
    errors.keep_secret("s3cr3t!x")
    assert errors.scrub("/data/s3cr3t!x/t") == "/data/***/t"
