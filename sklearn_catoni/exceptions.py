"""The warnings that are particular to this library."""

__all__ = ["ContaminationWarning"]


class ContaminationWarning(UserWarning):
    """Rows stand apart from the others, and the data cannot say whether they are errors.

    Passing a number as `contamination` settles the question: 0 keeps every row, and a fraction
    excludes up to that many. A fraction warns only if there are more clear errors than that.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_catoni.exceptions import ContaminationWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", ContaminationWarning)
    """
