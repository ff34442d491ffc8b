"""In place of the stock hook, which takes all of Arrow: Flight, the cloud file systems, headers and tests."""

import sys

from PyInstaller.utils.hooks import collect_delvewheel_libs_directory, collect_submodules

# Imported from compiled code. The libraries that these link to are found from them.
hiddenimports = [
    "pyarrow.compute",
    "pyarrow.csv",
    "pyarrow.acero",
    "pyarrow._compute_docstrings",
    "pyarrow.pandas_compat",
]
hiddenimports += collect_submodules("pyarrow.vendored")

if sys.platform == "win32":
    datas, binaries = collect_delvewheel_libs_directory("pyarrow")
