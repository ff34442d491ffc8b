"""Runs each function named bench_* in this folder's modules."""

import argparse
import importlib
import pkgutil
from contextlib import closing

import scripts.benchmarks
from scripts.benchmarks.harness import Bench

parser = argparse.ArgumentParser("scripts/bench")
parser.add_argument("names", nargs="*", help="benchmarks, or modules of them")
parser.add_argument("--list", action="store_true")
parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows or files")
parser.add_argument("--rounds", type=int, default=3, help="the median of this many runs is reported")
options = parser.parse_args()

found = {}
for module in pkgutil.iter_modules(scripts.benchmarks.__path__):
    if not module.name.startswith("_"):
        for name, function in vars(importlib.import_module(f"scripts.benchmarks.{module.name}")).items():
            if name.startswith("bench_"):
                found[module.name, name.removeprefix("bench_")] = function
if unknown := set(options.names) - {name for names in found for name in names}:
    parser.error(f"no benchmark is named {', '.join(sorted(unknown))}. See --list.")

for (module_name, name), function in found.items():
    if options.names and not {module_name, name} & set(options.names):
        continue
    print(f"{module_name} {name}: {function.__doc__}", flush=True)
    if not options.list:
        with closing(Bench(options.scale, options.rounds)) as bench:
            function(bench)
