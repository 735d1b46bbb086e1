"""Data beyond memory: a Dask cluster, a memory map and a very wide sparse matrix."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from scipy import sparse

from sklearn_discern import (
    DIDScorer,
    StructureMatrixImportance,
    adjusted_did_classif,
    adjusted_did_score,
)

from ._measure import peak_bytes, print_machine, print_table, seconds

ROWS, WIDTH, CHUNK_ROWS = 1_200_000, 250, 10_000
WORKER_BYTES = 600_000_000
WORK: dict[str, Callable[..., Any]] = {
    "adjusted_did_score": adjusted_did_score,
    "adjusted_did_classif": adjusted_did_classif,
    "StructureMatrixImportance": StructureMatrixImportance().fit,
}


def write(path: Path, n_rows: int) -> np.ndarray:
    """Write X to disk a chunk at a time, and return y."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n_rows, dtype=np.int8)
    with path.open("wb") as file:
        for labels in np.split(y, n_rows // CHUNK_ROWS):
            chunk = rng.random((CHUNK_ROWS, WIDTH))
            chunk[:, :5] += 0.3 * labels[:, None]
            chunk.tofile(file)
    return y


def read(path: Path, n_rows: int) -> da.Array:
    def chunk(block_id: tuple[int, int]) -> np.ndarray:
        cells = CHUNK_ROWS * WIDTH
        flat = np.fromfile(path, count=cells, offset=8 * cells * block_id[0])
        return flat.reshape(CHUNK_ROWS, WIDTH)

    chunks = (CHUNK_ROWS,) * (n_rows // CHUNK_ROWS), (WIDTH,)
    return da.map_blocks(chunk, chunks=chunks, meta=np.empty((0, 0)))


def traced(work: Callable[[], object]) -> tuple[float, int]:
    """Return the seconds and the peak memory of one call."""
    times: list[float] = []
    held = peak_bytes(lambda: times.append(seconds(work, 1)))
    return times[0], held


def on_cluster(path: Path, y: np.ndarray) -> Iterator[list[object]]:
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=WORKER_BYTES,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    with cluster, Client(cluster):
        for name, work in WORK.items():
            tenth, whole = (
                partial(work, read(path, n), y[:n]) for n in (len(y) // 10, len(y))
            )
            held = peak_bytes(tenth) / (path.stat().st_size / 10)  # and warms up
            short, long = seconds(tenth, 1), seconds(whole, 1)
            yield [
                name,
                *(f"{t:.1f}" for t in (short, long, long / short)),
                f"{held:.1%}",
            ]


def mapped(path: Path, y: np.ndarray) -> Iterator[list[object]]:
    X = np.memmap(path, dtype=float, mode="r", shape=(len(y), WIDTH))
    for name, work in WORK.items():
        time, held = traced(partial(work, X, y))
        yield [name, f"{time:.1f}", f"{held / X.nbytes:.1%}"]


def wide_sparse() -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    where = rng.integers(50_000, size=2_500_000), rng.integers(500_000, size=2_500_000)
    X = sparse.csr_array((rng.random(2_500_000), where), shape=(50_000, 500_000))
    for n_classes in 3, 10:
        fit = partial(DIDScorer().fit, X, rng.integers(n_classes, size=50_000))
        time, held = traced(fit)
        yield [n_classes, f"{time:.1f}", f"{held / 1e6:.0f}"]


if __name__ == "__main__":
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "X.bin"
        labels = write(data, ROWS)
        print_table(
            f"{len(labels):,} x {WIDTH}: twice the memory of two workers",
            ["Work", "A tenth, s", "All, s", "Ratio", "Client memory"],
            on_cluster(data, labels),
        )
        header = ["Work", "Seconds", "Extra memory"]
        print_table("The same file as a memory map", header, mapped(data, labels))
    header = ["Classes", "Seconds", "Extra MB"]
    print_table("DIDScorer.fit, sparse 50,000 x 500,000", header, wide_sparse())
