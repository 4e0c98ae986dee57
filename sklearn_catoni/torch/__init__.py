"""Robust losses for PyTorch. This module needs the ``torch`` extra."""

from ._loss import CatoniLoss
from ._risk import CatoniRisk

__all__ = ["CatoniLoss", "CatoniRisk"]
