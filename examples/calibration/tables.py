"""Which of R's public tables the calibration uses. The benchmarks' `public_tables` loads them."""

import zlib
from pathlib import Path

# One table in this many, with all its targets, is left out of the calibration.
HELD_OUT_PERIOD = 6


def list_tables(is_held_out):
    """Return the name and the target of each table on one side of the split."""
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    pairs = [line.split("\t") for line in lines]
    return [p for p in pairs if (zlib.crc32(p[0].encode()) % HELD_OUT_PERIOD == 0) == is_held_out]
