"""The algorithms and baselines of Fang, Li and Samorodnitsky."""
