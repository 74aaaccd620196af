import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdist import QdistError
from qdist.schema.pauli import PauliSum

strings = st.dictionaries(st.integers(0, 120), st.integers(1, 3), max_size=4).map(lambda axes: list(axes.items()))
weights = st.integers(-(10**6), 10**6).map(lambda n: n / 64)


@given(st.lists(st.tuples(weights, strings), max_size=5))
def test_a_sum_reads_back_from_its_text(terms):
    written = PauliSum.of(terms)
    assert PauliSum.parse(str(written)) == written


@pytest.mark.parametrize("text", ["-0.5 X0 Y1 + 2", "-.5*x0*y1+2", " − 5e-1 Y1X0 - -2 ", "2 + -0.5 X_0 Y_1"])
def test_a_sum_may_be_typed_in_several_ways(text):
    assert set(PauliSum.parse(text).terms) == {(-0.5, ((0, 1), (1, 2))), (2.0, ())}


@pytest.mark.parametrize("text", ["", "XY", "X0 X0", "X0 +", "Q1", "X0 2 Y1", "1e999 X0", "X-1"])
def test_text_that_is_no_sum_is_refused(text):
    with pytest.raises(QdistError):
        PauliSum.parse(text)
