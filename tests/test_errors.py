import pytest

from robustness.errors import unknown
from robustness.plugins.plugin import installed


@pytest.mark.parametrize(
    ("typed", "hint"), [("adfam", "'adam' or 'adafm'?"), ("tiadda", "'tiada'?")]
)
def test_a_hint_names_the_nearest_and_those_of_the_same_letters(typed, hint):
    assert f"did you mean {hint}" in unknown("optimizer", typed, installed("optimizer"))


def test_two_swapped_letters_always_lead_back_to_the_name():
    names = list(installed("optimizer"))
    for name in names:
        for at in range(len(name) - 1):
            typed = name[:at] + name[at + 1] + name[at] + name[at + 2 :]
            assert repr(name) in unknown("optimizer", typed, names)
