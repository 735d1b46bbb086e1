"""Data beyond memory: a Dask cluster, a memory map and a very wide sparse matrix.

python -m benchmarks.scale [frame] [numbers] [sparse]
"""

import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster
from scipy import sparse

from sklearn_discern import (
    DIDScorer,
    DiscernibilitySelector,
    SeparationImportance,
    StructureMatrixImportance,
    adjusted_did_classif,
    adjusted_did_score,
    estimate_accuracy,
)

from ._measure import peak_bytes, print_machine, print_table, seconds
from .speed import make_frame

ROWS, WIDTH, CHUNK_ROWS = 600_000, 250, 10_000
WORKER_BYTES = 550_000_000
WORK: dict[str, Callable[..., Any]] = {
    "adjusted_did_score": adjusted_did_score,
    "adjusted_did_classif": adjusted_did_classif,
    "StructureMatrixImportance": StructureMatrixImportance().fit,
}

FILES, FILE_ROWS = 20, 50_000
FRAME_WORKER_BYTES = 700_000_000
ON_FRAMES: dict[str, Callable[..., Any]] = {
    "estimate_accuracy": partial(estimate_accuracy, random_state=0),
    "SeparationImportance": SeparationImportance(random_state=0).fit,
    "DiscernibilitySelector": DiscernibilitySelector(random_state=0).fit,
    "DIDScorer, scores of columns": DIDScorer(),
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


@contextmanager
def two_workers(limit: int) -> Iterator[Client]:
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=limit,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",  # even None would claim a fixed port
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster) as client:
        yield client


def peak_megabytes() -> int:
    """Return the most memory that this process has held, with all its libraries."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit // 10**6


def write_file(path: Path, seed: int) -> int:
    X, y = make_frame(FILE_ROWS, seed=seed)
    X.assign(y=y).to_parquet(path)
    return int(X.memory_usage(deep=True).sum())


def on_files(address: str, name: str, files: list[Path]) -> tuple[float, int]:
    """Return the seconds of one call, and the peak memory of its own process."""
    with Client(address):
        table = dd.read_parquet(files)
        call = partial(ON_FRAMES[name], table.drop(columns="y"), table["y"])
        return seconds(call, 1), peak_megabytes()


def parquet(folder: Path) -> None:
    files = [folder / f"{i}.parquet" for i in range(FILES)]
    fresh = multiprocessing.get_context("forkserver")
    fresh.set_forkserver_preload(["distributed", "dask.dataframe", "sklearn_discern"])
    with ProcessPoolExecutor(2, fresh) as pool:
        held = sum(pool.map(write_file, files, range(FILES)))
    rows: list[list[object]] = []
    with two_workers(FRAME_WORKER_BYTES) as client:
        for name in ON_FRAMES:
            with ProcessPoolExecutor(1, fresh) as pool:
                call = pool.submit(on_files, client.scheduler.address, name, files)
                time, peak = call.result()
            worker = max(client.run(peak_megabytes).values())
            rows.append([name, f"{time:.1f}", peak, worker])
    stored = sum(file.stat().st_size for file in files)
    print_table(
        f"A Dask frame: {stored / 1e6:.0f} MB on disk, {held / 1e6:.0f} MB in memory",
        ["Call", "Seconds", "Own process, MB", "A worker, MB"],
        rows,
    )


def on_cluster(path: Path, y: np.ndarray) -> Iterator[list[object]]:
    with two_workers(WORKER_BYTES):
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
    y = rng.integers(3, size=50_000)
    works = {"adjusted_did_classif": adjusted_did_classif, "DIDScorer": DIDScorer().fit}
    for name, work in works.items():
        time, held = traced(partial(work, X, y))
        yield [name, f"{time:.1f}", f"{held / 1e6:.0f}"]


def numbers(folder: Path) -> None:
    data = folder / "X.bin"
    labels = write(data, ROWS)
    print_table(
        "A Dask array of numbers",
        ["Work", "A tenth, s", "All, s", "Ratio", "Client memory"],
        on_cluster(data, labels),
    )
    header = ["Work", "Seconds", "Extra memory"]
    print_table("The same file as a memory map", header, mapped(data, labels))


def very_wide(folder: Path) -> None:
    header = ["Work", "Seconds", "Extra MB"]
    print_table("Sparse 50,000 x 500,000", header, wide_sparse())


PARTS: dict[str, Callable[[Path], None]] = {
    "frame": parquet,
    "numbers": numbers,
    "sparse": very_wide,
}

if __name__ == "__main__":
    print_machine()
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as name:
            PARTS[part](Path(name))
