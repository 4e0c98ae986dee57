"""The sandwich covariance of a fit, for independent, clustered or serial rows."""
