"""Compiles the kernels. Installing runs this file before covey or JAX can be imported."""

import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

SOURCES = Path(__file__).with_name("native")
FLAGS = ["-std=c++17", "-O2", "-fPIC", "-fvisibility=hidden", "-DNDEBUG"]
FLAGS += ["-ffp-contract=fast", "-fno-math-errno"]
X86_TABLES = {"avx512": ["-mavx512f", "-mfma"], "avx2": ["-mavx2", "-mfma"]}


def library_path() -> Path:
    """The library's path. It holds a digest of the sources, so a stale build is never loaded."""
    files = [path for path in sorted(SOURCES.glob("[a-z]*")) if path.suffix in (".h", ".cc")]
    digest = sha256(b"".join(path.read_bytes() for path in files))
    return SOURCES.with_name(f"kernels-{digest.hexdigest()[:12]}.so")


def build(library: Path, flags: Sequence[str] = ()) -> None:
    """Compile the library, or raise OSError or CalledProcessError if no compiler works."""
    jaxlib = find_spec("jaxlib")
    if not jaxlib or not jaxlib.origin:
        raise FileNotFoundError("jaxlib's headers are missing")
    compiler = [*shlex.split(os.environ.get("CXX", "c++")), *FLAGS, *flags]
    tables: dict[str, list[str]] = {"simd128": []} | (
        X86_TABLES if platform.machine() == "x86_64" else {}
    )
    units = {"xla": ["xla.cc", "-isystem", str(Path(jaxlib.origin).with_name("include"))]}
    units |= {name: ["kernels.cc", "-O3", f"-DTABLE={name}", *own] for name, own in tables.items()}

    def run(*arguments: str | Path) -> None:
        subprocess.run([*compiler, *arguments], cwd=SOURCES, check=True)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        objects = {name: Path(folder, f"{name}.o") for name in units}
        list(pool.map(lambda name: run("-c", *units[name], "-o", objects[name]), units))
        run("-shared", *objects.values(), "-o", library)
