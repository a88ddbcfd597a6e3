import math

from slopewise.report.charts import Curve, chart


def test_a_missing_figure_leaves_a_gap():
    (mark,) = chart([Curve("c0", range(5), [1, 2, math.nan, 2, 1])], str)[0]
    assert (mark[1].count("M"), mark[1].count("L")) == (2, 2)
