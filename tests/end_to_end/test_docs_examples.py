"""The tutorial and the Python example, run as printed."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from lakelogic_spark.cli import main
from tests.helpers import blocks, delta, values

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch, warehouse):
    shutil.copytree(ROOT / "conf", tmp_path / "conf")
    monkeypatch.chdir(tmp_path)


def test_the_tutorial(spark, warehouse, capsys):
    printed = ""
    for language, text in blocks(ROOT / "docs/tutorial.md"):
        if language == "yaml":
            Path("people.yaml").write_text(text)
        elif language == "text":
            assert set(text.splitlines()) <= set(printed.splitlines())
        for line in text.splitlines() if language == "sh" else ():
            if line.startswith("lakelogic-spark "):
                assert main(shlex.split(line.partition(" > ")[0])[1:]) == 0, line
                printed = capsys.readouterr().out
            else:
                subprocess.run(shlex.split(line), check=True)
    assert values(delta(spark, warehouse / "people"), "cust_id") == [(1,), (2,), (2,), (5,), (6,)]


def test_the_python_example(spark):
    ((_, example),) = blocks(ROOT / "docs/interface.md")
    names = {"spark": spark}
    exec(example, names)
    assert names["report"].to_dict()["rows"] == {
        "read": 8,
        "removed": 1,
        "added": 0,
        "quarantined": 4,
        "accepted": 3,
    }
