"""The framelane command."""

import os

# The idle threads of torch and of numpy's OpenBLAS spin, on cores that others could use. Each reads
# its setting as it is imported, and this file runs before that. Workers inherit both.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
