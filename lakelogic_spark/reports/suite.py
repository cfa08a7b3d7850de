"""The results of contract tests, as text and as JUnit XML."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from lakelogic_spark.errors import FilePosition, scrub
from lakelogic_spark.reports.text import printable


@dataclass(frozen=True)
class CaseResult:
    """The result of one test. `outcome` is passed, failed, or error for a test that could not run."""

    name: str
    where: FilePosition
    outcome: str
    detail: str
    seconds: float

    def __str__(self) -> str:
        if self.outcome == "passed":
            return f"passed  {self.where.file}: {self.name}"
        head = f"{self.outcome.upper():<6}  {self.where.file}:{self.where.line}: {self.name}"
        return scrub(f"{head}\n{textwrap.indent(self.detail, '    ')}")


def summary(results: Sequence[CaseResult]) -> str:
    words = {"passed": "passed", "failed": "failed", "error": "could not run"}
    counts = {word: sum(result.outcome == outcome for result in results) for outcome, word in words.items()}
    return ", ".join(f"{count} {word}" for word, count in counts.items() if count)


def junit(results: Sequence[CaseResult]) -> str:
    def clean(text: str) -> str:
        return printable(scrub(text), keep="\n\t")

    def totals(cases: Sequence[CaseResult]) -> dict[str, str]:
        return {
            "tests": str(len(cases)),
            "failures": str(sum(case.outcome == "failed" for case in cases)),
            "errors": str(sum(case.outcome == "error" for case in cases)),
            "time": f"{sum(case.seconds for case in cases):.3f}",
        }

    root = ElementTree.Element("testsuites", totals(results))
    for file in dict.fromkeys(result.where.file for result in results):
        cases, name = [result for result in results if result.where.file == file], clean(file)
        suite = ElementTree.SubElement(root, "testsuite", {"name": name, **totals(cases)})
        for case in cases:
            place = {"classname": name, "file": name, "line": str(case.where.line)}
            element = ElementTree.SubElement(
                suite, "testcase", place, name=clean(case.name), time=f"{case.seconds:.3f}"
            )
            if case.outcome != "passed":
                tag, detail = "failure" if case.outcome == "failed" else "error", clean(case.detail)
                ElementTree.SubElement(element, tag, message=detail.partition("\n")[0]).text = detail
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
