"""Outlier detection, and the rules that exclude what it finds."""
