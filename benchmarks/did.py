"""Speed and memory of the DID functions, beside scikit-learn's scores."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import f_classif, mutual_info_classif
from sklearn.metrics import calinski_harabasz_score, silhouette_score
from threadpoolctl import threadpool_limits

from sklearn_discern import adjusted_did_classif, did_classif, did_score

from ._measure import peak_bytes, print_machine, print_table, seconds

ROWS = 50_000
TURN_SECONDS = 2  # after two rounds, no new one starts beyond this
OURS: list[Callable[..., Any]] = [adjusted_did_classif, did_classif, did_score]


def labels(n_rows: int, n_classes: int) -> np.ndarray:
    return np.random.default_rng(n_classes).integers(n_classes, size=n_rows)


def gaussian(n_rows: int, width: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((n_rows, width))


def documents(n_rows: int, n_words: int) -> sparse.csr_array:
    """Return the TF-IDF of documents of 60 words, drawn by Zipf's law."""
    odds = 1 / np.arange(1, n_words + 1)
    words = np.random.default_rng(0).choice(n_words, 60 * n_rows, p=odds / odds.sum())
    where = np.arange(n_rows).repeat(60), words
    counts = sparse.csr_array((np.ones(len(words)), where), shape=(n_rows, n_words))
    return sparse.csr_array(TfidfTransformer().fit_transform(counts))


def data_sets() -> Iterator[tuple[str, Any, int]]:
    """Yield a description, X and the number of classes."""
    X = gaussian(ROWS, 500)
    yield "float64", X, 3
    yield "float64", X, 50
    yield "float32", X.astype(np.float32), 3
    X = X[: ROWS // 5]
    yield "float64", X, 10
    yield "skewed", np.exp(2 * X), 3
    yield "Fortran order", np.asfortranarray(X), 3
    yield "wide", X.reshape(500, -1), 3
    yield "tall", X.reshape(-1, 10), 3
    X = sparse.random_array((ROWS, 20_000), density=0.0025, format="csr", rng=0)
    yield "sparse, 0.25%", X, 3
    yield "sparse, 0.25%", X, 20
    yield "TF-IDF", documents(ROWS, 20_000), 20


def in_turn(calls: Sequence[Callable[[], Any]], n_peers: int) -> np.ndarray:
    """Take turns, so that all calls meet the same load. Return their best times.

    The peers come first, and run four times in a row: they copy X, and are at their
    best only once the system has that memory at hand.
    """
    end = time.perf_counter() + TURN_SECONDS
    repeats = [4] * n_peers + [1] * (len(calls) - n_peers)
    rounds: list[list[float]] = []
    while len(rounds) < 2 or time.perf_counter() < end:
        rounds.append(list(map(seconds, calls, repeats)))
    return np.min(rounds, axis=0)


def beside_moments() -> tuple[list[list[object]], list[list[object]]]:
    """Time the column scores and the set score, on one thread and on two."""
    columns, sets = [], []
    for name, X, n_classes in data_sets():
        y = labels(X.shape[0], n_classes)
        is_dense = not sparse.issparse(X)
        peers = [f_classif, calinski_harabasz_score][: 1 + is_dense]
        ours = OURS[: 2 + is_dense]
        calls = [partial(peer, X, y) for peer in peers]
        calls += [partial(f, X, y, n_jobs=n) for f in ours for n in (1, 2)]
        theirs, mine = np.split(in_turn(calls, len(peers)), [len(peers)])
        about = [name, f"{X.shape[0]:,} x {X.shape[1]:,}", n_classes]
        columns.append([*about, theirs[0], *(f"{t:.2f}" for t in mine[:4] / theirs[0])])
        if is_dense:
            sets.append(
                [*about, theirs[1], *(f"{t:.2f}" for t in mine[4:] / theirs[1])]
            )
    return columns, sets


def beside_neighbours() -> Iterator[list[object]]:
    X, y = gaussian(ROWS // 5, 50), labels(ROWS // 5, 3)
    for n in 1, 2:
        # The silhouette's threads are those of BLAS.
        pairs: list[tuple[Any, Any, dict[str, int]]] = [
            (did_score, silhouette_score, {}),
            (adjusted_did_classif, mutual_info_classif, {"n_jobs": n}),
        ]
        for ours, peer, options in pairs:
            with threadpool_limits(n):
                if options:  # which starts its worker processes
                    peer(X[:100], y[:100], **options)
                theirs = seconds(partial(peer, X, y, **options), 1)
                mine = seconds(partial(ours, X, y, n_jobs=n), 5)
            yield [
                ours.__name__,
                peer.__name__,
                n,
                mine,
                theirs,
                f"{theirs / mine:.0f}",
            ]


def memory() -> Iterator[list[object]]:
    values = gaussian(ROWS, 500)
    for dtype, n_classes in ("float64", 3), ("float64", 50), ("float32", 3):
        X, y = values.astype(dtype, copy=False), labels(ROWS, n_classes)
        calls = [partial(f, X, y, n_jobs=2) for f in OURS] + [partial(f_classif, X, y)]
        yield [dtype, n_classes, *(f"{peak_bytes(f) / X.nbytes:.1%}" for f in calls)]


if __name__ == "__main__":
    print_machine()
    with threadpool_limits(1):
        columns, sets = beside_moments()
    about = ["Data", "Shape", "Classes", "Peer, s"]
    header = [*about, "Adjusted", "2 threads", "DID", "2 threads"]
    print_table("Column scores: time over that of f_classif", header, columns)
    header = [*about, "did_score", "2 threads"]
    print_table("Time over that of calinski_harabasz_score", header, sets)
    header = ["Ours", "Peer", "Threads", "Ours, s", "Peer, s", "Times faster"]
    print_table("Beside scores that compare rows", header, beside_neighbours())
    header = ["Data", "Classes", *(f.__name__ for f in (*OURS, f_classif))]
    print_table("Extra memory on two threads, as a share of X", header, memory())
