"""Speed and memory of the DID functions, beside scikit-learn's scores."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_selection import f_classif, mutual_info_classif
from sklearn.metrics import calinski_harabasz_score, silhouette_score

from sklearn_discern import adjusted_did_classif, did_classif, did_score

from ._measure import peak_bytes, print_machine, print_table, seconds, verdict

PEERS: list[tuple[Callable[..., Any], Callable[..., Any]]] = [
    (did_classif, f_classif),
    (adjusted_did_classif, f_classif),
    (did_score, calinski_harabasz_score),
]


def gaussian(
    n_rows: int, width: int, n_classes: int = 3, dtype: type = np.float64
) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    X = rng.standard_normal((n_rows, width), dtype=dtype)
    X[:, :5] += y[:, None]
    return X, y


def in_turn(
    ours: Callable[[], Any], peer: Callable[[], Any], rounds: int
) -> np.ndarray:
    """Alternate the two, so that both meet the same load. Return their best times."""
    repeat = max(1, round(0.2 / seconds(ours, 1)))
    return np.min([[seconds(ours, repeat), seconds(peer, 1)] for _ in range(rounds)], 0)


def targets() -> Iterator[list[object]]:
    X, y = gaussian(100_000, 500)
    for (ours, peer), most in zip(PEERS, [0.75, 1.0, 0.6], strict=True):
        mine, theirs = in_turn(partial(ours, X, y, n_jobs=2), partial(peer, X, y), 10)
        ratio = f"{mine / theirs:.2f} x the time"
        outcome = f"at most {most}: {verdict(mine / theirs <= most)}"
        yield [ours.__name__, peer.__name__, "100,000 x 500", mine, ratio, outcome]
    X, y = gaussian(20_000, 50)
    slow = [
        (did_score, silhouette_score, 400),
        (adjusted_did_classif, mutual_info_classif, 200),
    ]
    for ours, peer, least in slow:
        mine, theirs = in_turn(partial(ours, X, y, n_jobs=2), partial(peer, X, y), 3)
        gain = theirs / mine
        outcome = f"at least {least}: {verdict(gain >= least)}"
        ratio = f"{gain:.0f} x faster"
        yield [ours.__name__, peer.__name__, "20,000 x 50", mine, ratio, outcome]


def shapes() -> Iterator[tuple[str, tuple[Any, np.ndarray], int]]:
    X, y = gaussian(100_000, 500)
    yield "one thread", (X, y), 1
    yield "Fortran order", (np.asfortranarray(X), y), 2
    yield "float32", (X.astype(np.float32), y), 2
    yield "10 classes", gaussian(100_000, 500, 10), 2
    yield "50 classes", gaussian(100_000, 500, 50), 2
    yield "wide, 500 x 100,000", gaussian(500, 100_000), 2
    yield "tall, 5,000,000 x 10", gaussian(5_000_000, 10), 2
    X = sparse.random_array((100_000, 20_000), density=0.0025, format="csr", rng=0)
    yield "sparse, 100,000 x 20,000, 0.25%", (X, y), 2


def other_shapes() -> Iterator[list[object]]:
    for name, data, n_jobs in shapes():
        row: list[object] = [name]
        for ours, peer in PEERS:
            mine = seconds(partial(ours, *data, n_jobs=n_jobs), 2)
            if sparse.issparse(data[0]) and peer is calinski_harabasz_score:
                row.append(f"{mine:.2f} s (no peer)")
            else:
                row.append(f"{mine / seconds(partial(peer, *data), 2):.2f}")
        yield row


def memory() -> Iterator[list[object]]:
    X, y = gaussian(1_000_000, 200, dtype=np.float32)
    for ours, _ in PEERS:
        share = peak_bytes(partial(ours, X, y, n_jobs=2)) / X.nbytes
        yield [ours.__name__, f"{share:.1%}", f"at most 10%: {verdict(share <= 0.1)}"]
    yield ["f_classif", f"{peak_bytes(partial(f_classif, X, y)) / X.nbytes:.1%}", ""]


if __name__ == "__main__":
    print_machine()
    header = ["Ours", "Peer", "Data", "Seconds", "Result", "Target"]
    print_table("Three classes, two threads", header, targets())
    header = ["Data", *(ours.__name__ for ours, _ in PEERS)]
    print_table("Time over the peer's time", header, other_shapes())
    header = ["Function", "Share of X", "Target"]
    print_table("Extra memory, 1,000,000 x 200 float32", header, memory())
