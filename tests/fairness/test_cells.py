import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from fairkeep.fairness.cells import Cells, number_cells


@given(st.lists(st.sampled_from([1, 3, 200, 5000]), min_size=1, max_size=12), st.integers(0, 300))
def test_cells_are_the_distinct_rows_in_order_however_many_are_possible(sizes, rows):
    rng = np.random.default_rng(rows)
    table = np.column_stack([rng.integers(-1, size, rows) for size in sizes])
    table = table[rng.integers(max(rows, 1), size=rows)]
    cell, example = number_cells(list(zip(table.T, sizes, strict=True)), rows)
    assert np.array_equal(table[example], np.unique(table, axis=0))
    assert np.array_equal(table[example][cell], table)


def test_small_and_partly_unknown_cells_can_be_left_out():
    groups = pd.DataFrame({"sex": list("FFMMM"), "age": ["old", "old", None, None, "old"]})
    groups = groups.astype("category")
    assert Cells.of(groups, smallest=2).by == [{"sex": "F", "age": "old"}, {"sex": "M"}]
    assert Cells.of(groups, known_only=True).code.tolist() == [0, 0, -1, -1, 1]
