"""Errors for clustered rows: Bell and McCaffrey's CR2, with their degrees of freedom.

In whitened columns, a cluster holds a part B of the identity matrix: its leverage. A fit
hides part of the cluster's total score, which ``(I - B)**-0.5`` restores.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..sources.design import BLOCK_ENTRIES, Design
from ..sources.weights import Array
from .linearization import SINGLETON_TOLERANCE, Linearization

# The degrees of freedom allow for correlations between at most this many clusters, those
# of most leverage. Among more, the correlations are too small to matter.
MAX_COUPLED_CLUSTERS = 256
# A cluster with more rows than this for each parameter is worth a step of its own.
LONG_CLUSTER = 4
# Below this leverage, a cluster's B counts as a multiple of the identity matrix. That changes a
# variance by far less than this fraction, and saves a factorisation for each cluster.
LIGHT_CLUSTER = 0.005

BAD_LABELS = "groups must have at least two labels, and no missing ones."


class Members(NamedTuple):
    """Rows, with their fractions of the weight. `basis` makes whitened columns of the design."""

    design: Design
    basis: Array
    fractions: Array
    scores: Array
    hat: Array


@dataclass(frozen=True)
class ClusterSums:
    """Sums over some whole clusters, which add up.

    Attributes
    ----------
    by_function
        For each function: its part that rests on one cluster alone, the clusters' fractions of the
        rest, and their squares.
    leverages, couplings
        Those of the clusters of most leverage.
    """

    cluster_count: int
    meat: Array
    by_function: Array
    leverages: Array
    couplings: Array

    def __add__(self, other: ClusterSums) -> ClusterSums:
        leverages = np.append(self.leverages, other.leverages)
        kept = np.argsort(-leverages)[: _count_coupled(*self.couplings.shape[1:])]
        return ClusterSums(
            self.cluster_count + other.cluster_count,
            self.meat + other.meat,
            self.by_function + other.by_function,
            leverages[kept],
            np.concatenate([self.couplings, other.couplings])[kept],
        )


# Sums over the clusters of an equation's rows, for some functions of unit length, by columns.
Clustering = Callable[[Linearization, Array], ClusterSums]


class ClusteredErrors(NamedTuple):
    """The scores' covariance; each function's degrees of freedom, and if it rests on a cluster."""

    meat: Array
    degrees_of_freedom: Array
    single_cluster: Array


def make_clusterings(codes: Sequence[Array]) -> list[Clustering]:
    """Return the clusterings of rows in memory by some codes from 0; of two, their cells too."""
    if len(codes) == 2:
        cells = np.unique(codes[0] * (codes[1].max() + 1) + codes[1], return_inverse=True)[1]
        codes = [*codes, cells]
    return [partial(_sum_clusters_in_memory, each) for each in codes]


def _sum_clusters_in_memory(
    codes: Array, linearization: Linearization, functions: Array
) -> ClusterSums:
    problem, _, scores, hat, _ = linearization.reduce(lambda terms: terms)
    hat = hat * problem.weights.observations.values
    members = Members(problem.design, linearization.basis, problem.weights.fractions, scores, hat)
    return sum_clusters(members, functions, codes)


def compute_clustered_errors(
    linearization: Linearization, whitened: Array, clusterings: Sequence[Clustering]
) -> ClusteredErrors:
    """Allow for one clustering, or for two and their cells as Cameron, Gelbach and Miller do.

    `whitened` has the functions, by rows, in whitened columns.
    """
    functions = whitened.T / np.maximum(np.linalg.norm(whitened, axis=1), 1e-300)
    first = _finish_one_way(clusterings[0](linearization, functions))
    if len(clusterings) == 1:
        return first
    second = _finish_one_way(clusterings[1](linearization, functions))
    meat = first.meat + second.meat - clusterings[2](linearization, functions[:, :0]).meat
    # A difference of estimates can come out negative.
    values, vectors = np.linalg.eigh(meat)
    return ClusteredErrors(
        vectors * np.maximum(values, 0) @ vectors.T,
        np.minimum(first.degrees_of_freedom, second.degrees_of_freedom),
        first.single_cluster | second.single_cluster,
    )


def _finish_one_way(sums: ClusterSums) -> ClusteredErrors:
    if sums.cluster_count < 2:
        raise ValueError(BAD_LABELS)
    lost, fractions, squared_fractions = sums.by_function.copy()
    for index, coupling in enumerate(sums.couplings.transpose(1, 0, 2)):
        products = coupling @ coupling.T
        squared_fractions[index] += np.sum(products**2) - np.sum(products.diagonal() ** 2)
    freedom = fractions**2 / np.maximum(squared_fractions, 1e-300)
    return ClusteredErrors(sums.meat, np.maximum(freedom, 1), lost > SINGLETON_TOLERANCE)


def _count_coupled(function_count: int, parameter_count: int) -> int:
    return min(MAX_COUPLED_CLUSTERS, 4 * BLOCK_ENTRIES // max(function_count * parameter_count, 1))


def sum_clusters(members: Members, functions: Array, codes: Array) -> ClusterSums:
    """Sum over the clusters that some codes from 0 mark."""
    parameter_count, function_count = functions.shape
    cluster_hats = np.bincount(codes, members.hat)
    is_light, is_coupled = cluster_hats < LIGHT_CLUSTER, np.zeros(len(cluster_hats), bool)
    is_coupled[np.argsort(-cluster_hats)[: _count_coupled(function_count, parameter_count)]] = True
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    mean_leverages = cluster_hats[is_light] / parameter_count
    meat = _sum_light_clusters(
        members, order[is_light[codes[order]]], sizes[is_light], mean_leverages
    )
    coupled, couplings = [np.empty(0)], [np.empty((0, function_count, parameter_count))]
    light_sums = [0, mean_leverages.sum(), mean_leverages @ mean_leverages]
    lost, fractions, squared_fractions = by_function = np.outer(light_sums, np.ones(function_count))
    for clusters, roots, totals in _iter_cluster_batches(members, order, sizes, ~is_light):
        leverages, axes = np.linalg.eigh(roots @ roots.transpose(0, 2, 1))
        # The rows of `directions` are B's eigenvectors, times the roots of its eigenvalues.
        directions = axes.transpose(0, 2, 1) @ roots
        is_alone = leverages > 1 - SINGLETON_TOLERANCE
        remaining = np.sqrt(np.where(is_alone, 1, 1 - leverages))
        growth = ~is_alone / (remaining * (1 + remaining))
        along = np.einsum("gkp,gp->gk", directions, totals)
        totals = totals + np.einsum("gk,gkp->gp", along * growth, directions)
        meat += totals.T @ totals

        parts = directions @ functions
        lost += np.einsum("gk,gkf->f", 1.0 * is_alone, parts**2)
        parts *= ~is_alone[..., None]
        fraction = np.sum(parts**2, axis=1)
        fractions += fraction.sum(axis=0)
        squared_fractions += np.sum(fraction**2, axis=0)
        chosen = is_coupled[clusters]
        coupled.append(cluster_hats[clusters[chosen]])
        couplings.append(
            (parts / remaining[..., None])[chosen].transpose(0, 2, 1) @ directions[chosen]
        )
    strongest = np.concatenate(coupled), np.concatenate(couplings)
    return ClusterSums(len(cluster_hats), meat, by_function, *strongest)


def _sum_light_clusters(members: Members, rows: Array, sizes: Array, leverages: Array) -> Array:
    """Return the scores' covariance over some clusters, whose `rows` follow each other."""
    design, basis, fractions, scores, _ = members
    meat, ends = np.zeros((len(basis), len(basis))), np.append(0, np.cumsum(sizes))
    batches = ends[:-1] // max(BLOCK_ENTRIES // 4 // basis.shape[1], 1)
    for clusters in np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(batches)) + 1):
        if len(clusters):
            own = rows[ends[clusters[0]] : ends[clusters[-1] + 1]]
            indptr = ends[clusters[0] : clusters[-1] + 2] - ends[clusters[0]]
            sums = sparse.csr_array((fractions[own] * scores[own], np.arange(len(own)), indptr))
            totals = np.column_stack([sums.sum(axis=1), sums @ design.take(own)]) @ basis.T
            meat += totals.T @ (totals / (1 - leverages[clusters, None]))
    return meat


def _iter_cluster_batches(
    members: Members, order: Array, sizes: Array, mask: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield masked clusters of one size: their codes, R with ``R.T @ R = B``, and their scores."""
    design, basis, fractions, scores, _ = members
    firsts, sizes = np.cumsum(sizes) - sizes, sizes * mask
    for cluster in np.flatnonzero(sizes > LONG_CLUSTER * len(basis)):
        rows = order[firsts[cluster] : firsts[cluster] + sizes[cluster]]
        own = design.select_rows(rows)
        values, vectors = np.linalg.eigh(own.sum_products(basis, fractions[rows]))
        root = (vectors * np.sqrt(np.maximum(values, 0))).T
        total = basis @ own.project(fractions[rows] * scores[rows])
        yield np.array([cluster]), root[None], total[None]
    for size in np.unique(sizes[(sizes > 0) & (sizes <= LONG_CLUSTER * len(basis))]):
        alike = np.flatnonzero(sizes == size)
        length = max(BLOCK_ENTRIES // (int(size) * len(basis)), 1)
        for clusters in np.split(alike, range(length, len(alike), length)):
            rows = order[firsts[clusters, None] + np.arange(size)]
            columns = design.select_rows(rows.ravel()).predict(basis).T.reshape(*rows.shape, -1)
            totals = np.einsum("gi,gip->gp", fractions[rows] * scores[rows], columns)
            roots: Any = np.linalg.qr(columns * np.sqrt(fractions[rows, None]), mode="r")
            yield clusters, roots, totals
