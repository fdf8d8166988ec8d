"""Runs every benchmark, and writes its tables into docs/figures.md. Leave the machine alone meanwhile.

    python tools/write_figures.py [bench_feed.py ...]

It needs uv, and Pythons 3.7, 3.11, 3.14 and 3.15 from pyenv or on PATH. The first run installs the hosts and the rivals
into .venv-figures. Each script also runs by itself, and then marks the goals that it misses.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import time
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
PAGE = TOP / "docs/figures.md"
# For each, its Python and what `uv pip install` is given in turn.
ENVIRONMENTS = {
    "matterport": ("3.7", "-r .ci/hosts/matterport.txt"),
    "tools": ("3.11", "supervisely==6.74.51 rasterio"),
    "tensorflow": (
        "3.14",
        "-r .ci/hosts/current.txt hotcoco supervision==0.34.4 sahi",
        "--no-deps -r .ci/hosts/pixellib.txt tf-models-official==2.20.0",
    ),
    "torchvision": ("3.15", "-r .ci/hosts/torchvision.txt albumentations"),
}
# The page says which script fills each place, and where it runs.
PLACE = re.compile(r"(?s)(<!-- (bench_\w+\.py[^>]*?) in (\w+) -->\n).*?(<!-- end -->)")


def python_of(name: str) -> Path:
    folder, (version, *steps) = TOP / ".venv-figures" / name, ENVIRONMENTS[name]
    if not (folder / "installed").exists():
        subprocess.run(
            [f"python{version}", "-m", "venv", folder], env={**os.environ, "PYENV_VERSION": version}, check=True
        )
        for step in (f"{steps[0]} -e .", *steps[1:]):
            subprocess.run(
                ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", folder, *step.split()], cwd=TOP, check=True
            )
        (folder / "installed").touch()
    return folder / "bin/python"


def tables_of(command: str, python: Path) -> str:
    start = time.perf_counter()
    output = subprocess.run(
        [python, *command.split()], cwd=TOP / "tools", stdout=subprocess.PIPE, text=True, check=True
    )
    print(f"{output.stdout}\n{command} took {time.perf_counter() - start:.0f} s.", flush=True)
    return re.sub(r" \(goal[^)]*\)", "", output.stdout)


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every command that is timed would compile its modules
    places = [
        place for place in PLACE.finditer(PAGE.read_text()) if place[2].split()[0] in (sys.argv[1:] or place[2].split())
    ]
    pythons = {place[3]: python_of(place[3]) for place in places}
    start = time.perf_counter()
    for place in places:
        tables = tables_of(place[2], pythons[place[3]])
        PAGE.write_text(PAGE.read_text().replace(place[0], f"{place[1]}{tables}{place[4]}"))
    print(f"All took {(time.perf_counter() - start) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
