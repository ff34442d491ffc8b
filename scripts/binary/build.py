"""Builds the executable: PyInstaller makes a folder, and on Linux launcher.c carries that folder as one file.

PyInstaller's own one-file mode unpacks at every start, and a SIGKILL ends only its outer process.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMPILER = os.environ.get("CC", "cc")


def main() -> None:
    parser = argparse.ArgumentParser(description="Builds dist/agent.")
    parser.add_argument("--output", type=Path, default=HERE.parents[1] / "dist" / "agent")
    output = parser.parse_args().output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".build-", dir=output.parent) as temporary:
        work = Path(temporary)
        if sys.platform == "linux":
            check_tools(work)
            folder = freeze(work)
            strip(folder)
            pack(folder, work).replace(output)
            print(f"Built {output}: {output.stat().st_size / 1e6:.1f} MB")
        else:
            shutil.copytree(freeze(work), output, symlinks=True, dirs_exist_ok=True)
            print(f"Built the folder {output}. Copy all of it.")


def check_tools(work: Path) -> None:
    probe = [COMPILER, "-x", "c", "-", "-lz", "-o", work / "probe"]
    source = b"#include <zlib.h>\nint main(void) { return !zlibVersion(); }"
    if not all(map(shutil.which, (COMPILER, "strip", "objdump"))) or subprocess.run(probe, input=source).returncode:
        sys.exit("The build needs a C compiler, zlib's headers and binutils: apt-get install gcc zlib1g-dev binutils")


def freeze(work: Path) -> Path:
    places = ["--distpath", work, "--workpath", work / "analysis"]
    command = [sys.executable, "-m", "PyInstaller", "--log-level", "ERROR", *places, HERE / "agent.spec"]
    if subprocess.run(command, env=os.environ | {"PYINSTALLER_CONFIG_DIR": str(work / "cache")}).returncode:
        sys.exit("PyInstaller failed. Its messages are above.")
    return work / "agent"


def strip(folder: Path) -> None:
    """Drops debugging data. Libraries that auditwheel patched are left alone, since strip can break them."""
    found = [*folder.rglob("*.cpython-*.so"), *folder.glob("*/libpython*")]
    libraries = [
        path
        for path in found
        if not path.is_symlink() and not {"numpy", "pyarrow"} & set(path.relative_to(folder).parts)
    ]
    subprocess.run(["strip", "--strip-unneeded", *libraries], check=True)


def pack(folder: Path, work: Path) -> Path:
    """Compiles the launcher with the folder's files, each compressed, and a table of them."""
    paths = sorted(folder.rglob("*"))  # a folder comes before what is in it
    rows, digest = [], hashlib.sha256()
    with ThreadPoolExecutor() as threads, (work / "payload.bin").open("wb") as payload:
        for path, packed in zip(paths, threads.map(compress, paths), strict=True):
            kind = "LINK" if path.is_symlink() else "FOLDER" if path.is_dir() else "PLAIN"
            name, size = c_string(path.relative_to(folder)), path.lstat().st_size if kind == "PLAIN" else 0
            target = c_string(path.readlink()) if kind == "LINK" else "NULL"
            rows.append(f"{{{kind}, {name}, {target}, {size}, {payload.tell()}, {len(packed)}}},")
            payload.write(packed)
            digest.update(rows[-1].encode() + packed)
    table = "\n".join(rows)
    (work / "payload.h").write_text(
        f'#define BUILD "build-{digest.hexdigest()[:20]}"\nstatic const struct entry entries[] = {{\n{table}\n}};\n'
    )
    flags = ["-O2", "-s", "-Wall", "-Wextra", "-I.", "-o", "launcher"]
    subprocess.run([COMPILER, *flags, HERE / "launcher.c", "-lz"], cwd=work, check=True)
    return work / "launcher"


def compress(path: Path) -> bytes:
    return b"" if path.is_symlink() or path.is_dir() else zlib.compress(path.read_bytes())


def c_string(path: Path) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'


if __name__ == "__main__":
    main()
