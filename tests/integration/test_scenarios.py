import pytest

from integration.scenarios.table import all_rows


@pytest.mark.parametrize("row", [pytest.param(row, id=title) for title, row in all_rows()])
def test_verdict_matches_measured_truth(lab, row):
    row.run(lab)
