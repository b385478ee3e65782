"""The curves that go on record."""

from pipeline.engine.curves import average


def test_the_mean_curve_does_not_jump_where_a_member_stops():
    """Folds differ in their error, so the mean of those that are left would fall from 6 to 2."""
    stops_early, goes_on = [(0, 10.0), (1, 10.0)], [(0, 2.0), (2, 2.0), (4, 1.0)]
    assert average([stops_early, goes_on]) == [(0, 6), (1, 6), (2, 6), (4, 5.5)]
    assert average([[], []]) == []
