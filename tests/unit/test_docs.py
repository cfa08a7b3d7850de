"""The docs say what the code does."""

import importlib.util
import re
from pathlib import Path

import pytest
import yaml

from lakelogic_spark.cli import main
from tests.helpers import blocks, write

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WHOLE_FILES = (
    "README", "tutorial", "contracts", "loading", "increments", "reading-files", "databases", "database-types",
    "streams", "database-sources", "alerts", "python-steps",
)  # fmt: skip


def test_the_references_equal_the_schemas():
    spec = importlib.util.spec_from_file_location("reference", ROOT / "scripts/reference.py")
    reference = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(reference)
    for file, schemas in reference.PAGES.items():
        assert (ROOT / "docs" / file).read_text(encoding="utf-8") == reference.page(schemas), (
            "run scripts/reference.py"
        )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem in WHOLE_FILES], ids=lambda page: page.name
)
def test_yaml_examples_are_valid(page, tmp_path):
    examples = [text for language, text in blocks(page) if language == "yaml"]
    assert examples and all(map(yaml.safe_load, examples))
    assert (
        main(["check", *(str(write(tmp_path / f"{n}.yaml", text)) for n, text in enumerate(examples))]) == 0
    )


@pytest.mark.parametrize("name", ["service-levels", "production"])
def test_examples_of_project_files_are_valid(name, tmp_path, capsys):
    *contracts, project = (text for language, text in blocks(ROOT / f"docs/{name}.md") if language == "yaml")
    write(tmp_path / "_system.yaml", project)
    write(tmp_path / "c.yaml", "tier: silver\n" + "".join(contracts))
    assert (main(["check", str(tmp_path)]), capsys.readouterr().err) == (0, "")


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
