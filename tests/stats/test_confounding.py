import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2

from classifier.stats.confounding import chi_square_tail


@given(st.floats(0, 5000), st.integers(1, 2000))
def test_the_chi_square_tail_is_scipys(value, freedom):
    assert chi_square_tail(value, freedom) == pytest.approx(chi2.sf(value, freedom), abs=1e-9)
