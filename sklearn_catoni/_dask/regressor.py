"""The base class of the estimators that also take Dask collections."""

import math
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted
lazy from sklearn.metrics import mean_tweedie_deviance

from .._base import LAZY_ATTRIBUTES, collect_warnings, iteration_advice
from .._categories import find_factor_positions
from .._fitting import CallbackMetadata, reporting
from .._inference import RegressorWithIntervals, Training
from .._solver.config import CONFIG
from .._solver.covariance.clusters import Clustering, make_clusterings
from .._solver.covariance.shuffle import sum_partitioned_clusters
from .._solver.families import GAUSSIAN, Family, TargetMeans
from .._solver.outliers.rules import Condition, Rule, decode_rules, encode_rules
from .._solver.pipeline import OUTLIER_WEIGHT, FitResult, fit_model
from .._solver.sources.dataset import DatasetSummary
from .._solver.sources.partitions import Preprocessor, open_partitions
from .._solver.sources.problem import Problem
from .._solver.sources.reader import Block, Reader
from .._solver.sources.source import Source
from .._solver.sources.weights import Array
from .._validation import is_dask, read_cluster_codes, refuse_underflow
from .._warnings import warn
from .blocks import TargetCheck, read_block, read_numbers
from .categories import measure_factors
from .collections import align_collections, count_rows, map_rows
from .table import DaskTable


class RegressorOnPartitions(RegressorWithIntervals):
    """A regressor whose `fit`, `predict`, `score` and `summary` also take Dask collections.

    After a fit to those, the encoded `_rules` select the excluded rows among the `_n_rows`.
    """

    warm_start: bool
    _rules: list[Any]
    _n_rows: int
    _is_outlier: Condition

    def _make_family(self, means: TargetMeans) -> Family:
        return GAUSSIAN

    def _get_target_check(self) -> TargetCheck | None:
        return None

    def _make_table(self, X: Any, y: Any, reset: bool, **rows: Any) -> DaskTable:
        self._check_columns(X, reset)
        if y is None or getattr(y, "ndim", 1) != 1:
            raise ValueError("With Dask input, y must have one axis. Fit each target on its own.")
        self._check_factors(X.shape[1])
        if reset:
            positions = find_factor_positions(X._meta, self.categorical_features)
            self._store_factors(measure_factors(X, positions, rows["sample_weight"]))
        encoding = self._encoding
        read = partial(
            read_block,
            weight_type=self.weight_type,
            read_features=encoding.encode_table if encoding.factors else read_numbers,
            check_target=self._get_target_check(),
        )
        return DaskTable(read, sum(encoding.widths), X=X, y=y, **rows)

    def _open_table(self, table: DaskTable) -> tuple[DatasetSummary, Source, Preprocessor]:
        if table.column_count > (limit := CONFIG.max_gram_columns):
            raise ValueError(
                f"With Dask input, X can have at most {limit:,} columns, dummies included."
            )
        dataset = DatasetSummary.measure(table)
        source, preprocessor = open_partitions(
            dataset, self.fit_intercept, self.weight_type, self._make_family
        )
        refuse_underflow(X=source.sample.design.take(), y=source.sample.target)
        return dataset, source, preprocessor

    def _fit_partitions(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        metadata: CallbackMetadata,
        **rows: Any,
    ) -> FitResult:
        table = self._make_table(X, y, reset=True, sample_weight=sample_weight, **rows)
        dataset, source, preprocessor = self._open_table(table)
        get_checksums = self._request_checksums(source)
        theta = self._previous_fit(source.sample) if self.warm_start else None
        with reporting(self, X, y, metadata):
            result = fit_model(source, self._get_settings(), theta)
            warn(*collect_warnings(self, result, iteration_advice(None)))
            self.__dict__.update(self._get_estimates(source.sample, result) | get_checksums())
            # Dask may merge or reorder the partitions that these see, so they use no row indices.
            self._is_outlier = partial(_is_outlier, result)
            self.weights_ = table.map_blocks(
                partial(preprocessor.map_block, result.compute_weights), float
            )
            self.outliers_ = table.map_blocks(
                partial(preprocessor.map_block, self._is_outlier), bool
            )
            self._rules, self._n_rows = encode_rules(result.rules or []), dataset.total_row_count
        return result

    def _forget_partitions(self) -> None:
        for name in "_rules", "_n_rows", "_is_outlier":
            self.__dict__.pop(name, None)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        omitted = LAZY_ATTRIBUTES if "_rules" in state else ()
        return {name: value for name, value in state.items() if name not in omitted}

    def _predict_lazily(self, X: Any, **rows: Any) -> Any:
        check_is_fitted(self, "coef_")
        self._check_columns(X, reset=False)
        target_count = len(self.coef_) if self.coef_.ndim > 1 else 0
        predict = partial(_predict, self._copy_without_rows())
        return map_rows(predict, align_collections({"X": X, **rows}), column_count=target_count)

    def _score_partitions(self, X: Any, y: Any, sample_weight: Any, **rows: Any) -> float:
        """Return the fraction of the deviance that is explained; without a link, that is R²."""
        check_is_fitted(self, "coef_")
        table = self._make_table(X, y, reset=False, sample_weight=sample_weight, **rows)
        mean, power = DatasetSummary.measure(table).means.target, getattr(self, "power", 0)
        read = partial(_read_predictions, self._copy_without_rows(), self.weight_type)
        table = DaskTable(read, 1, X=X, y=y, sample_weight=sample_weight, **rows)

        def sum_deviances(block: Block, index: int) -> Any:
            size = len(block.y) if block.weights is None else block.weights.sum()
            deviance = partial(mean_tweedie_deviance, sample_weight=block.weights, power=power)
            both = block.X, np.full(len(block.y), mean)
            return size * np.array([deviance(block.y, each) for each in both]) if size else None

        residual, total = table.reduce(sum_deviances)
        return float(1 - residual / total) if total else float(not residual)

    def _count_training_rows(self) -> int:
        return self._n_rows if hasattr(self, "_rules") else super()._count_training_rows()

    def _get_rules(self, training: Training) -> tuple[list[Rule], Condition | None]:
        if hasattr(self, "_rules"):
            return list(decode_rules(self._rules)), getattr(self, "_is_outlier", None)
        return super()._get_rules(training)

    def _read_training(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, **rows: Any
    ) -> Training:
        if not is_dask(X, y, sample_weight, *rows.values()):
            return super()._read_training(X, y, sample_weight, groups, **rows)
        make_table = partial(self._make_table, X, y, False, sample_weight=sample_weight, **rows)
        # The labels get a table of their own, since few passes need them.
        keyed = None if groups is None else make_table(groups=groups)
        dataset, source, _ = self._open_table(make_table())
        clusterings: list[Clustering] = []
        if keyed is not None and isinstance(source, Problem):
            keys = dataset._replace(reader=Reader(keyed)).fetch_rows().keys
            clusterings = make_clusterings(
                read_cluster_codes(keys[:, :2], np.ones(len(keys), bool))
            )
        elif keyed is not None:
            indices = range(2 * math.prod(groups.shape[1:]) - 1)
            clusterings = [partial(sum_partitioned_clusters, keyed, index) for index in indices]
        weights = dataset.weights if dataset.weights.largest > 1 else None
        return Training(
            source, dataset.total_row_count, dataset.fetch_present_mask, weights, clusterings
        )


def _is_outlier(result: FitResult, problem: Problem) -> Array:
    return result.compute_weights(problem) < OUTLIER_WEIGHT


def _read_predictions(
    model: Any, weight_type: str, X: Any, y: Any, sample_weight: Any, is_first: bool, **rows: Any
) -> Block:
    """Return a block whose X is the model's predictions."""
    predict = partial(model.predict, **rows)
    return read_block(
        X, y, sample_weight, is_first=False, weight_type=weight_type, read_features=predict
    )


def _predict(model: Any, partition: dict[str, Any]) -> Array:
    if count_rows(partition):
        return model.predict(**partition)
    return np.empty((0, *model.coef_.shape[:-1]))
