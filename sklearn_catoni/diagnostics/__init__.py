"""Which rows are wrong, how heavy the noise is, how well the features spread; and plots."""

from ._displays import AlphaPathDisplay, ResidualTailDisplay, RowWeightsDisplay
from ._outliers import OutlierMapDisplay, explain_outliers
from ._small_ball import mendelson_bound, small_ball
from ._tail import tail_index
from ._totals import BandTotalsDisplay

__all__ = [
    "AlphaPathDisplay",
    "BandTotalsDisplay",
    "OutlierMapDisplay",
    "ResidualTailDisplay",
    "RowWeightsDisplay",
    "explain_outliers",
    "mendelson_bound",
    "small_ball",
    "tail_index",
]
