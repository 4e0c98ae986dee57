"""The numerical core that every estimator shares: numpy and scipy only.

A fit is a vector ``theta``: the prediction at the columns' centre, then the
coefficients. `sources.problem.Problem` converts it to and from the users' form.
"""
