"""The package's layers, which docs/development.md describes."""

import ast
from collections import Counter
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "lakelogic_spark"
LAYERS = [
    {"cli"},
    {"commands"},
    {"workflows"},
    {"listeners"},
    {"engine", "reconcile"},
    {"sources", "targets"},
    {"delta", "databases"},
    {"spark"},
    {"compiler"},
    {"spec"},
    {"reports", "sql"},
    {"errors", "version"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
MODULES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text(encoding="utf-8"))
    for path in PACKAGE.rglob("*.py")
    if path not in (PACKAGE / "__init__.py", PACKAGE / "__main__.py")
}


def imports():
    """Each module with each name that it imports; ours are without the package's own name."""
    for module, tree in MODULES.items():
        for node in ast.walk(tree):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                name = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                yield module, tuple(name.removeprefix("lakelogic_spark.").split("."))


def test_imports_point_down():
    upward = {
        "/".join(module)
        for module, name in imports()
        if name[0] in LEVELS and name[0] != module[0] and LEVELS[name[0]] <= LEVELS[module[0]]
    }
    assert upward == set()


def test_nothing_below_the_spark_layer_imports_pyspark():
    users = {module[0] for module, name in imports() if name[0] in ("pyspark", "py4j")}
    assert [layer for layer in users if LEVELS[layer] > LEVELS["spark"]] == []


def test_no_workflow_imports_another():
    crossing = {(m, n) for m, n in imports() if m[0] == n[0] == "workflows" and m[1] != n[1]}
    assert crossing == set()


def test_listeners_see_only_the_engines_events():
    assert {name[1] for module, name in imports() if (module[0], name[0]) == ("listeners", "engine")} == {
        "events"
    }


def test_the_compiler_and_the_definitions_know_no_file_format():
    readers = {
        module[:2] for module, name in imports() if name[:2] == ("spec", "formats") or name[0] == "yaml"
    }
    assert {module for module in readers if module[0] in ("compiler", "spec")} == {("spec", "formats")}


def test_one_function_commits_a_batch():
    """A target may pass the call on to another, from its own `commit`."""
    callers = {
        (module, function.name)
        for module, tree in MODULES.items()
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef) and function.name != "commit"
        for node in ast.walk(function)
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "commit"
    }
    assert callers == {(("engine", "load"), "load")}


def test_no_folder_has_more_than_fifteen_modules():
    sizes = Counter(module[:-1] for module in MODULES if module[-1] != "__init__")
    assert {folder: size for folder, size in sizes.items() if size > 15} == {}


def test_one_name_is_one_type():
    names = Counter(
        node.name for tree in MODULES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []
