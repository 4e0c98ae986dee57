"""A real data set with a heavy tail, and the generator of Fang, Li and Samorodnitsky."""

from importlib.resources import files
from typing import Any

from sklearn.utils import Bunch, check_random_state
lazy import pandas as pd

from .._parameters import check_count, check_number

__all__ = ["load_medical_spending", "make_pareto_regression"]


def load_medical_spending(*, return_X_y: bool = False, dummies: bool = True) -> Any:
    """Load a year of medical spending by 5,638 people.

    About a fifth spent nothing, and a few spent a hundred times the mean. The table is
    the first study year of the RAND Health Insurance Experiment, as prepared by Cameron
    and Trivedi (2005) and distributed with statsmodels. It is in the public domain.

    Parameters
    ----------
    return_X_y : bool, default=False
        Whether to return only the features and the target.
    dummies : bool, default=True
        Whether to turn the three text columns into dummies, without their first levels.

    Returns
    -------
    :class:`~sklearn.utils.Bunch` or tuple
        ``data`` (a DataFrame), ``target`` (a Series, in dollars), ``feature_names`` and
        ``DESCR``; or ``(data, target)``.

    Examples
    --------
    >>> from sklearn_catoni.datasets import load_medical_spending
    >>> X, y = load_medical_spending(return_X_y=True)
    >>> X.shape
    (5638, 21)
    """
    folder = files(__name__)
    with (folder / "rand_medexp.csv").open("rb") as file:
        data = pd.read_csv(file)
    target = data.pop("meddol")
    if dummies:
        data = pd.get_dummies(data, drop_first=True)
    if return_X_y:
        return data, target
    description = (folder / "rand_medexp.rst").read_text(encoding="utf-8")
    return Bunch(data=data, target=target, feature_names=list(data), DESCR=description)


def make_pareto_regression(
    n_samples: int = 2000,
    n_features: int = 8,
    *,
    shape: float = 1.0,
    coef: bool = False,
    random_state: Any = None,
) -> tuple[Any, ...]:
    """Draw the regression problem of Fang, Li and Samorodnitsky's section 6.1.

    The coefficients are random signs. The noise has a random sign too, and a size above
    ``t >= 1`` with probability ``t ** -(1 + shape)``. The paper does not give the law of
    the features: here they are independent standard normal.

    Parameters
    ----------
    n_samples : int, default=2000
        The number of rows.
    n_features : int, default=8
        The number of columns.
    shape : float, default=1.0
        The paper's ``a``. The noise has a variance only if it is above 1.
    coef : bool, default=False
        Whether to return the coefficients too.
    random_state : int, RandomState or None, default=None
        Seeds the draw.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The features.
    y : ndarray of shape (n_samples,)
        The target.
    coef : ndarray of shape (n_features,)
        The true coefficients, if asked for.

    Examples
    --------
    >>> from sklearn_catoni.datasets import make_pareto_regression
    >>> X, y, coef = make_pareto_regression(100, 2, coef=True, random_state=0)
    >>> bool(abs(y - X @ coef).min() >= 1)
    True
    """
    check_count("n_samples", n_samples, 1)
    check_count("n_features", n_features, 1)
    check_number("shape", shape, 0, float("inf"), "()")
    rng = check_random_state(random_state)
    X, truth = rng.normal(size=(n_samples, n_features)), rng.choice([-1.0, 1.0], n_features)
    noise = rng.choice([-1.0, 1.0], n_samples) * (1 + rng.pareto(1 + shape, n_samples))
    y = X @ truth + noise
    return (X, y, truth) if coef else (X, y)
