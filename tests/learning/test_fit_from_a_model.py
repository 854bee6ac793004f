import pytest

from benchmarks.learning import draw, typed
from streamhmm import fit


def test_a_refit_keeps_the_models_clock_and_channels():
    start, X = typed().replace(channels=["amps"], every=5), draw(500, seed=0)[1]
    assert fit(X, start=start).every == 5
    with pytest.raises(ValueError, match="channels are"):
        fit(X, start=start, channels=["volts"])
