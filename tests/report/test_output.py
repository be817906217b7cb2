import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robustness.errors import InputError
from robustness.report.output import LISTING, Output, file_name


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != LISTING)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_rerun_removes_its_own_stale_figures_and_nothing_else(tmp_path):
    Output(tmp_path).replace({"index.html": b"1", "figures/old_heatmap.png": b"1"})
    (tmp_path / "figures" / "my_heatmap.png").write_bytes(b"mine")
    Output(tmp_path).replace({"index.html": b"2", "figures/new_heatmap.png": b"2"})
    expected = {"index.html": b"2", "figures/new_heatmap.png": b"2"}
    assert contents(tmp_path) == expected | {"figures/my_heatmap.png": b"mine"}


def test_a_users_file_is_never_overwritten(tmp_path):
    (tmp_path / "summary.csv").write_bytes(b"mine")
    with pytest.raises(InputError, match=r"holds summary\.csv"):
        Output(tmp_path).replace({"index.html": b"", "summary.csv": b""})
    assert contents(tmp_path) == {"summary.csv": b"mine"}


def test_an_edited_listing_deletes_nothing_but_figures(tmp_path):
    (tmp_path / "report").mkdir()
    (tmp_path / "thesis.pdf").write_bytes(b"mine")
    (tmp_path / "report" / LISTING).write_text(json.dumps(["../thesis.pdf"]))
    Output(tmp_path / "report").replace({})
    assert contents(tmp_path) == {"thesis.pdf": b"mine"}


def test_a_file_in_place_of_the_folder_is_bad_input(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="--out"):
        Output(tmp_path / "taken").replace({"index.html": b""})


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("aA/._$ é\n", max_size=4), unique=True))
def test_labels_get_distinct_and_harmless_file_names(labels):
    names = [file_name(label) for label in labels]
    assert len({name.lower() for name in names}) == len(labels)
    assert set("".join(names)) <= set("abcdef0123456789-_")
