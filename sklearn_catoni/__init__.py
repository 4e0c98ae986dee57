"""Robust regression for heavy-tailed, skewed and corrupt data, for scikit-learn."""

from ._catoni import CatoniRegressor
from ._catoni_cv import CatoniRegressorCV
from ._geometric_median import GeometricMedianRegressor
from ._location import catoni_mean, geometric_median
from ._reweighted import CatoniReweightedRegressor
from ._robust_gradient import RobustGradientRegressor
from ._tweedie import CatoniTweedieRegressor
from ._tweedie_cv import CatoniTweedieRegressorCV

__version__ = "0.7.0"

__all__ = [
    "CatoniRegressor",
    "CatoniRegressorCV",
    "CatoniReweightedRegressor",
    "CatoniTweedieRegressor",
    "CatoniTweedieRegressorCV",
    "GeometricMedianRegressor",
    "RobustGradientRegressor",
    "catoni_mean",
    "geometric_median",
]
