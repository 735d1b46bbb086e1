import os

# The tests' data are small, so further threads would only spin against other workers.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
