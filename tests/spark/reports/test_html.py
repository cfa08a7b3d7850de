"""What reaches the page from real runs."""

from lakelogic_spark.cli import main
from tests.helpers import write


def test_a_failed_dry_run_shows_its_rows_escaped_and_masked(spark, tmp_path):
    write(tmp_path / "in.csv", "id,email,note\nx,ada@example.com,<script>alert(1)</script>\n")
    contract = write(
        tmp_path / "orders.yaml",
        """
        source: {path: in.csv}
        model:
          fields: [{name: id, type: int}, {name: email, type: string, masking: redact}]
        quarantine: {fail_on_quarantine: true}
        """,
    )

    assert main(["run", str(contract), "--dry-run", "--report", str(tmp_path / "run.html")]) == 1

    page = (tmp_path / "run.html").read_text()
    assert "&lt;script&gt;alert(1)" in page and "<script" not in page
    assert "***REDACTED***</span>" in page and "ada@" not in page
    assert "1 of 1 rows are bad" in page and "try_cast(" in page
