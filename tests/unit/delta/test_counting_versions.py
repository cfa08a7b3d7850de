"""Which of a target's commits count for its memory."""

import pytest

from lakelogic_spark.delta.memory import CommitNote, counting_versions


def restore(version, to):
    return CommitNote(None, version, restored=to)


def afresh(version):
    return CommitNote("attempt", version, afresh=True)


@pytest.mark.parametrize(
    ("notes", "versions"),
    [
        pytest.param([afresh(None)], "0123456789", id="a refresh that never committed"),
        pytest.param([afresh(2), afresh(6)], "6789", id="the last refresh"),
        pytest.param([restore(7, 3)], "0123789", id="a restore"),
        pytest.param([afresh(1), afresh(5), restore(7, 3)], "123789", id="an undone refresh"),
        pytest.param([restore(5, 1), restore(8, 3)], "012389", id="an undone restore"),
    ],
)
def test_counting_versions(notes, versions):
    ranges = [range(first, 10 if last is None else last + 1) for first, last in counting_versions(notes)]
    assert "".join(str(n) for n in range(10) if any(n in counted for counted in ranges)) == versions
