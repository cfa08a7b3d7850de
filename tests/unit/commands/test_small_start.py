"""When the command starts Spark for small work."""

import os
import re

import pytest

from lakelogic_spark.cli import main
from lakelogic_spark.spark import jars, session, small_start
from tests.helpers import write


@pytest.fixture
def is_small(tmp_path, monkeypatch):
    """Whether `run` would start Spark without its optimising compiler."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if re.search("SPARK|HADOOP|JAVA.*OPTIONS|^MASTER", name)]:
        monkeypatch.delenv(name)
    for module in (session, small_start):
        monkeypatch.setattr(module, "existing", lambda: None)
    write(tmp_path / "in/a.csv", "id\n1\n")
    write(tmp_path / "large/a.csv", "id\n" + "1\n" * small_start.MAX_BYTES)
    write(tmp_path / "packed.csv.gz", "x" * (small_start.MAX_BYTES // 4))

    def start(*_, settings, **__):
        raise SystemExit("TieredStopAtLevel=1" in str(settings))

    def decide(text, *flags):
        write(tmp_path / "c.yaml", f"info: {{table_name: shop.t}}\n{text}")
        with pytest.raises(SystemExit) as stop:
            main(["run", "c.yaml", *flags])
        return stop.value.code

    monkeypatch.setattr(session, "start", start)
    return decide


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("source: {path: in}", (), True),
        ("source: {path: 'in/*.csv'}", (), True),
        ("source: {path: 'table:absent'}", (), True),
        ("source: {path: large}", (), False),
        ("source: {path: packed.csv.gz}", (), False),
        ("source: {path: 'large/*.csv'}", (), False),
        ("source: {path: 'hdfs:/in'}", (), False),
        ("source: {path: '${NOT_SET}/in'}", (), False),
        ("source: {path: in}", ("--source=large",), False),
        ("source: {path: in}", ("--target=large",), False),
        ("source: {path: in}\nlinks: [{name: k, path: large}]", (), False),
        ("source: {path: in}\nlinks: [{name: k, path: in}]", ("--link=k=large",), False),
        ("source: {path: in}\ntransformations: [{sql: 'SELECT * FROM csv.`/large`'}]", (), False),
    ],
)
def test_only_local_places_that_hold_little_are_small(is_small, text, flags, expected):
    assert is_small(text, *flags) is expected


def test_a_large_target_in_the_warehouse_is_not_small(is_small, tmp_path):
    (tmp_path / "lakehouse/shop.db").mkdir(parents=True)
    (tmp_path / "large").rename(tmp_path / "lakehouse/shop.db/t")
    assert not is_small("source: {path: in}")


@pytest.mark.parametrize("setting", [("SPARK_CONF_DIR", "conf"), ("JAVA_TOOL_OPTIONS", "-XX:+UseG1GC")])
def test_a_users_own_settings_are_left_alone(is_small, monkeypatch, setting):
    monkeypatch.setenv(*setting)
    assert not is_small("source: {path: in}")


def test_ivy_is_asked_only_until_it_has_fetched_the_jars_and_again_if_one_is_gone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    files = [write(tmp_path / "my jars" / name, "") for name in ("a.jar", "b.jar")]
    assert jars.known_jars() == {}
    jars.remember_jars(",".join(file.as_uri() for file in files))
    local = f"local:{tmp_path}/my%20jars/a.jar,local:{tmp_path}/my%20jars/b.jar"
    assert jars.known_jars() == {"spark.jars": local, "spark.jars.packages": ""}
    files[1].unlink()
    assert jars.known_jars() == {}


def test_a_list_of_jars_that_was_cut_short_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    jars.remember_jars(",".join(write(tmp_path / name, "").as_uri() for name in ("a.jar", "b.jar")))
    (listed,) = (tmp_path / "lakelogic-spark").iterdir()
    whole = listed.read_text()
    for length in range(len(whole)):
        listed.write_text(whole[:length])
        assert jars.known_jars() == {}


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(write(tmp_path / "a file", "")))
    jars.remember_jars(write(tmp_path / "a.jar", "").as_uri())
    assert jars.known_jars() == {}
