import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairkeep.fairness.data import UNKNOWN
from fairkeep.fairness.errors import FairkeepError
from fairkeep.fairness.labels import as_favorable, as_groups, label_key


def names(groups):
    return [None if pd.isna(name) else name for name in groups]


@pytest.mark.parametrize(
    ("a", "b"),
    [("Female", " female "), (1, 1.0), ("1", "01.00"), (">50K", ">50K."), ("é", "e\u0301")],
)
def test_spellings_of_one_label_share_a_key(a, b):
    assert label_key(a) == label_key(b)


@pytest.mark.parametrize(("a", "b"), [(1, 10), ("1.5", "15"), (-1, 1), (2**53, 2**53 + 1)])
def test_different_labels_do_not(a, b):
    assert label_key(a) != label_key(b)


@pytest.mark.parametrize("dtype", ["str", object, "category"])
@given(st.permutations(["Female", "Female", "female ", "MALE", "male", None, "N/A", "?"]))
def test_the_shown_spelling_is_the_commonest_in_any_order(dtype, values):
    groups = as_groups(pd.Series(values, dtype=dtype))
    assert list(groups.categories) == ["Female", "MALE"]
    assert groups.isna().sum() == 3


def test_weights_decide_the_commonest_spelling():
    assert names(as_groups(pd.Series(["a", "a", "A"]), weights=[1, 1, 5])) == ["A"] * 3


def test_a_rare_value_in_a_long_object_column_is_kept():
    values = pd.Series(["a"] * 5_000, dtype=object)
    values[[7, 8, 9, 10]] = ["b", None, 3.0, np.nan]
    assert names(as_groups(values)[6:11]) == ["a", "b", None, "3", None]


def test_numeric_codes_are_categories():
    assert names(as_groups(pd.Series([1.0, 2.0, np.nan]))) == ["1", "2", None]


def test_own_spellings_of_missing_replace_the_usual_ones():
    assert names(as_groups(pd.Series(["None", "99", ""]), missing=[99])) == ["None", None, None]


def test_a_band_holds_its_lower_edge():
    groups = as_groups(
        pd.Series(["24.9", "25", "40", "?", "-1"]), bands=[25, 40], missing=["-1", "?"]
    )
    assert names(groups) == ["under 25", "25 to under 40", "40 and over", None, None]


@pytest.mark.parametrize(("values", "bands"), [(["a", "b"], [1]), ([1, 2], [2, 1])])
def test_bands_that_cannot_apply_are_refused(values, bands):
    with pytest.raises(FairkeepError, match="bands"):
        as_groups(pd.Series(values, name="age"), bands=bands)


@pytest.mark.parametrize("favorable", ["yes", True, 1, "TRUE", ["1.0"]])
def test_yes_has_many_spellings(favorable):
    values = pd.Series(["yes", "Yes", "TRUE", "1", "1.0", "no", "0", "False", None, "n/a"])
    assert as_favorable(values, favorable, column="c").tolist() == [1] * 5 + [0] * 3 + [UNKNOWN] * 2


def test_one_is_not_yes_among_other_codes():
    with pytest.raises(FairkeepError, match="'yes' is not in the column 'c'; choose from '0', '1'"):
        as_favorable(pd.Series([0, 1, 2]), "yes", column="c")


def test_a_column_of_one_value_may_have_no_favorable_one():
    assert as_favorable(pd.Series(["rejected"] * 2), "hired", column="c").tolist() == [0, 0]


def test_a_value_in_neither_list_is_unknown():
    values = pd.Series(["hired", "rejected", "withdrew"])
    assert as_favorable(values, "hired", "rejected", column="c").tolist() == [1, 0, UNKNOWN]


def test_a_named_value_is_never_missing():
    assert as_favorable(pd.Series(["None", "Fraud"]), "none", column="c").tolist() == [1, 0]


def test_ids_are_not_quoted():
    with pytest.raises(FairkeepError, match="its 50 values") as raised:
        as_favorable(pd.Series([f"id{n}" for n in range(50)]), "yes", column="c")
    assert "id1" not in str(raised.value)
