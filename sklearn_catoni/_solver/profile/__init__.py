"""A small summary of the training rows, against which new rows are judged."""
