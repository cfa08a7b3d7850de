"""The tutorial and the Python example, run as printed."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from lakelogic_spark import apply_contract, load_contract
from lakelogic_spark.cli import main
from tests.helpers import blocks, delta, frame, values, write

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


def test_the_readme(spark, warehouse):
    for name, text in re.findall(
        r"`(conf/\S+)`:\n\n```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL
    ):
        assert Path(name).read_text().endswith(text)
    lines = [
        line
        for language, text in blocks(ROOT / "README.md")
        if language == "sh"
        for line in text.splitlines()
    ]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("lakelogic-spark ")]
    commands.append(shlex.split(dict(blocks(ROOT / "docs/service-levels.md"))["sh"])[1:])
    assert [main(command) for command in commands] == [0] * 7
    assert values(delta(spark, warehouse / "silver.db/people"), "cust_id") == [(1,), (2,), (3,), (6,)]
    assert values(delta(spark, warehouse / "shop.db/sales"), "order_id") == [(n,) for n in range(1001, 1007)]


def test_the_python_step(spark):
    example = dict(blocks(ROOT / "docs/python-steps.md"))
    write(Path("conf/contracts/hooks/score.py"), example["python"])
    contract = load_contract(write(Path("conf/contracts/scored.yaml"), example["yaml"]))
    rows = frame(spark, "age string", [("29",), ("30",), ("x",)])
    assert values(apply_contract(contract, rows).good) == [("29", False), ("30", True), ("x", None)]


def test_the_erasure(spark, warehouse):
    (_, commands), _ = blocks(ROOT / "docs/upkeep.md")
    assert [main(shlex.split(line, comments=True)[1:]) for line in commands.splitlines()] == [0] * 3
    assert values(delta(spark, warehouse / "silver.db/people"), "cust_id") == [(1,), (3,), (6,)]


@pytest.mark.slow
def test_the_stream(spark, tmp_path):
    (example,) = (text for language, text in blocks(ROOT / "docs/streams.md") if language == "python")
    assert Path("conf/live/events.py").read_text().endswith(example.partition("\n\n")[2])
    exec(example.replace("conf/data", f"{tmp_path}/conf/data"), {"spark": spark})
    assert values(delta(spark, tmp_path / "lakehouse/streamed_events"), "event_id") == [
        (1,),
        (1,),
        (2,),
        (4,),
    ]
