from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairkeep.fairness.bisg import RACES, bisg, load_census
from fairkeep.fairness.errors import FairkeepError

CENSUS = Path(__file__).parents[3] / "shared/data/census"
needs_census = pytest.mark.skipif(not CENSUS.exists(), reason="needs ../shared/data/census")


def one(surname, code):
    probabilities, band = bisg(pd.Series([surname]), pd.Series([code]), CENSUS)
    return [*probabilities[0], band[0]]


@needs_census
def test_it_gives_surgeos_answer():
    assert one("DIAZ", "65201")[:6] == pytest.approx(
        [0.26468, 0.015885, 0.051868, 0.002006, 0.011957, 0.653604], abs=1e-6
    )


@needs_census
@pytest.mark.parametrize(
    "code", [2134, 2134.0, "2134", "02134-1234", "021341234", 21341234, " 02134 ", "2134.0"]
)
def test_a_zip_code_is_read_however_it_was_saved(code):
    assert one("Smith", code) == one("Smith", "02134") != one("Smith", None)


@needs_census
@pytest.mark.parametrize(
    ("typed", "listed"),
    [
        ("Muñoz", "MUNOZ"),
        ("O’Brien", "OBRIEN"),
        ("de la Cruz", "DELACRUZ"),
        ("Washington, Jr.", "WASHINGTON"),
        ("Garcia-Smith", "GARCIA"),
        ("Qzxv-Nguyễn", "NGUYEN"),
        ("Van Qzxv", "ALL OTHER NAMES"),
        ("Null", "Null Jr"),
    ],
)
def test_a_surname_is_read_however_it_was_typed(typed, listed):
    assert one(typed, "60615") == one(listed, "60615") != one(None, "60615")


@needs_census
def test_what_is_unknown_is_left_out_of_the_estimate():
    assert one("Nguyen", "SW1A 1AA")[RACES.index("Asian")] == pytest.approx(0.9645, abs=1e-3)
    assert one("Nguyen", "00000")[-1] == -1
    assert one("", "00601")[RACES.index("Hispanic")] == pytest.approx(0.9955, abs=1e-3)
    assert np.isnan(one("N/A", None)[:6]).all()


@needs_census
def test_swapped_columns_are_refused():
    with pytest.raises(FairkeepError, match="'zip' does not hold surnames"):
        bisg(pd.Series(["02134"] * 50, name="zip"), pd.Series(["Smith"] * 50), CENSUS)


def test_a_folder_without_the_tables_is_named(tmp_path):
    with pytest.raises(FairkeepError, match=r"need race_given_surname\.parquet"):
        bisg(pd.Series(["Smith"]), pd.Series(["02134"]), tmp_path)


@needs_census
def test_the_bands_recover_a_ratio_that_depends_on_race_or_area():
    census, rng, n = load_census(str(CENSUS)), np.random.default_rng(0), 200_000
    name = rng.integers(len(census.surnames), size=n)
    race = (
        (census.race_given_surname[name].cumsum(axis=1) < rng.random((n, 1))).sum(axis=1).clip(0, 5)
    )
    shares, area = census.area_given_race[:-1], np.zeros(n, int)
    for k in range(6):
        area[race == k] = rng.choice(len(shares), (race == k).sum(), p=shares[:, k])
    p, band = bisg(
        pd.Series(np.array(list(census.surnames))[name]),
        pd.Series(np.array(list(census.areas))[area]),
        CENSUS,
    )
    people = shares[area] * [197, 38, 15, 2, 6, 54]
    local = people / people.sum(axis=1, keepdims=True)
    by_area = [0.3 + 0.45 * local[:, 0], *(0.7 - 0.45 * local[:, k] for k in (1, 2, 5))]
    direct = np.where(race == 0, 1, 0.75)
    for chance in (0.6 * direct, *by_area, by_area[0] * direct):
        truth = np.bincount(race, chance) / np.bincount(race)
        found = sum(
            np.linalg.lstsq(p[band == k], chance[band == k])[0] * p[band == k].sum(axis=0)
            for k in range(20)
        ) / p.sum(axis=0)
        assert np.abs(found / found[0] - truth / truth[0])[[1, 2, 5]].max() < 0.02
