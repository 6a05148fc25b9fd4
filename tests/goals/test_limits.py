import runpy
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "limits_table.py"))


def test_the_page_of_limits_is_up_to_date():
    page = SCRIPT["PAGE"].read_text(encoding="utf-8")
    assert page.endswith(SCRIPT["MARK"] + SCRIPT["tables"]()), "run python scripts/limits_table.py"


@pytest.mark.parametrize("source", ["MOST_WORK = 1", 'MOST_WORK = 1\n"""What it bounds."""'])
def test_a_limit_without_a_reason_is_refused(source):
    with pytest.raises(SystemExit, match="MOST_WORK needs a docstring"):
        list(SCRIPT["rows"](source))
