"""Choosing an elastic net penalty by cross-validation, for any family."""

from dataclasses import replace
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.parallel import Parallel, delayed
lazy from sklearn.model_selection import KFold, check_cv

from ._base import LinearRegressor, iteration_advice, read_settings
from ._fitting import Progress, is_routing_enabled, reporting, route_to_callbacks
from ._parameters import check_count, check_number
from ._solver.cross_validation import compute_validation_risks, find_max_penalty, fit_penalty_path
from ._solver.equations import replace_response
from ._solver.optimize.penalty import Penalty
from ._solver.optimize.result import SolverResult, merge_results
from ._solver.pipeline import (
    AutomaticFit,
    FitResult,
    finish_automatic_fit,
    fit_model,
    prepare_automatic_fit,
    restore_units,
)
from ._solver.settings import Settings
from ._solver.sources.problem import Problem
from ._solver.sources.weights import Array
from ._validation import check_vector


class PenaltyPathRegressor(LinearRegressor):
    """Base class of the cross-validated estimators."""

    l1_ratio: Any
    eps: float
    penalties: Any
    cv: Any
    verbose: int
    n_jobs: int | None

    # It is the splitter that asks for groups.
    __metadata_request__fit = {"groups": False}  # noqa: RUF012

    def _grid(
        self, problem: Problem, ratios: list[float], factors: tuple[float, ...] | None
    ) -> Array:
        if not isinstance(self.penalties, Integral):
            if (
                np.ndim(self.penalties) != 1
                or (given := check_vector(self.penalties, "penalties")).min() < 0
            ):
                raise ValueError("penalties must be a count, or a list without negative values.")
            return np.tile(np.sort(given)[::-1], (len(ratios), 1))
        check_count("penalties", self.penalties, 1)
        if 0 in ratios:
            raise ValueError(
                "penalties must be an array when l1_ratio=0, since no ridge penalty zeroes a fit."
            )
        steps = np.geomspace(1, self.eps, int(self.penalties))
        largest = find_max_penalty(problem, factors) * problem.family.deviance_unit
        return largest * steps / np.array(ratios)[:, None]

    def _get_penalty(self) -> Penalty:
        return _elastic_net(self._get_settings(), self.penalty_, self.l1_ratio_)

    def _is_lasso(self) -> bool:
        return bool(np.any(getattr(self, "l1_ratio_", self.l1_ratio)))

    def _get_planned_penalty(self) -> Penalty:
        return replace(super()._get_planned_penalty(), l2=1.0)

    def _fit_path(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, params: dict[str, Any], **rows: Any
    ) -> FitResult:
        """Choose the penalty, and fit all rows. `rows` holds any offset."""
        read_settings(self)
        ratios = np.ravel(self.l1_ratio).tolist()
        for ratio in ratios or [self.l1_ratio]:
            check_number("l1_ratio", ratio, 0, 1, "[]")
        metadata = route_to_callbacks(self, params, sample_weight=sample_weight, **rows)
        features, target, weights = self._read(X, y, sample_weight)
        problem, settings = self._set_up(features, target, weights, **rows), self._get_settings()
        folds = self._folds(features, target, weights.values > 0, groups, params)
        unit = problem.family.deviance_unit
        with reporting(self, X, y, metadata, 2 + len(folds) * len(ratios)) as progress:
            automatic = (
                None
                if settings.alpha == 0
                else prepare_automatic_fit(
                    problem, settings.divide_deviance(unit), is_penalized=True
                )
            )
            progress.advance()
            fold_results = self._choose(problem, automatic, folds, ratios, settings, progress)
            penalty = _elastic_net(settings, self.penalty_, self.l1_ratio_)
            settings = replace(settings, penalty=penalty)
            if automatic and settings.alpha is None:
                result = finish_automatic_fit(automatic, settings.divide_deviance(unit))
                result = restore_units(result, unit)._replace(separation=None)
            else:
                result = fit_model(problem, settings)
            solution = merge_results(result.solution.theta, [result.solution, *fold_results])
            self._store(problem, result._replace(solution=solution), iteration_advice(None))
        return result

    def _folds(
        self, X: Any, y: Array, present: Array, groups: Any, params: dict[str, Any]
    ) -> list[tuple[Array, Array]]:
        """Return how often each fold trains on each `present` row, and the rows that it tests."""
        metadata = {"groups": groups}
        if is_routing_enabled():
            given = params if groups is None else params | metadata
            metadata = process_routing(self, "fit", **given).splitter.split
        rows, folds = np.arange(len(y)), []

        def count(side: Any) -> Array:
            # A fold may hold masks or negative indices.
            chosen = rows[np.asarray(side)] if len(side) else rows[:0]
            return np.bincount(chosen, minlength=len(y))[present]

        for fold in check_cv(self.cv).split(X, y, **metadata):
            train, test = map(count, fold)
            if train.any() and test.any():
                folds.append((train, np.flatnonzero(test)))
        if not folds:
            raise ValueError("No fold of cv has a positive sample_weight on both of its sides.")
        return folds

    def _choose(
        self,
        problem: Problem,
        automatic: AutomaticFit | None,
        folds: list[tuple[Array, Array]],
        ratios: list[float],
        settings: Settings,
        progress: Progress,
    ) -> list[SolverResult]:
        """Fit the paths, store the penalty of least risk, and return its fit in each fold."""
        # The automatic fit says which rows and which cutoff all penalties are judged by.
        judged, cutoff, unit = problem, np.inf, None
        if automatic:
            judged = replace_response(automatic.average.compute_response, automatic.inliers)
            cutoff = automatic.average.cutoff
        grid = self._grid(judged, ratios, settings.penalty.factors)
        if automatic and automatic.uses_all_columns and settings.alpha is None:
            # With ten rows for each column, a row hardly affects the others' pseudo-response.
            problem, unit, cutoff = judged, automatic.start.unit, np.inf
        deviance_unit = problem.family.deviance_unit
        jobs = (
            delayed(fit_penalty_path)(
                problem,
                train * problem.weights.values,
                test,
                [_elastic_net(settings, strength / deviance_unit, ratio) for strength in path],
                settings.divide_deviance(deviance_unit),
                unit,
            )
            for train, test in folds
            for ratio, path in zip(ratios, grid, strict=True)
        )
        paths: list[list[SolverResult]] = []
        with Parallel(self.n_jobs, verbose=self.verbose) as parallel:
            while batch := list(islice(jobs, effective_n_jobs(self.n_jobs))):
                for path in parallel(batch):
                    paths.append(path)
                    progress.advance()
        risks, test_rows = np.full(grid.shape, np.nan), [test for _, test in folds]
        for index, row in enumerate(risks):
            by_fold = paths[index :: len(ratios)]
            length = min(map(len, by_fold))
            thetas = np.array([[result.theta for result in path[:length]] for path in by_fold])
            row[:length] = compute_validation_risks(judged, test_rows, thetas, cutoff)
        best = int(np.nanargmin(risks))
        self.penalty_, self.l1_ratio_ = float(grid.flat[best]), float(ratios[best // grid.shape[1]])
        self.penalties_ = grid[0] if len(ratios) == 1 else grid
        self.risk_path_ = deviance_unit * risks.reshape(self.penalties_.shape)
        ratio_index, penalty_index = divmod(best, grid.shape[1])
        return [path[penalty_index] for path in paths[ratio_index :: len(ratios)]]

    def get_metadata_routing(self) -> MetadataRouter:
        """Say where metadata goes.

        Returns
        -------
        MetadataRouter
            The routes to the splitter and the callbacks.
        """
        router = super().get_metadata_routing()
        mapping = MethodMapping().add(caller="fit", callee="split")
        # An iterable of folds asks for nothing, and must not be used up here.
        return router.add(
            splitter=self.cv if hasattr(self.cv, "split") else KFold(), method_mapping=mapping
        )


def _elastic_net(settings: Settings, strength: float, ratio: float) -> Penalty:
    return replace(settings.penalty, l1=strength * ratio, l2=strength * (1 - ratio))
