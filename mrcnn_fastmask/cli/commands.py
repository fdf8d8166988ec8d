"""Running a command; and those that need no dataset, and so start sooner. Each returns the exit status."""

from __future__ import annotations

import argparse
import codecs
import glob
import io
import logging
import math
import os
import shlex
import signal
import sys

from ..cache import store, upkeep
from ..core import ConfigError, DataError, FastMaskError, plural
from ..formats import discovery
from ..io import files, images
from ..sources import gate
from .terminal import Terminated, reader_may_leave, remark, say, stopping_cleanly


def run(args: argparse.Namespace) -> int:
    """Call the function that has the command's name, and turn what it raises into a message."""
    logging.basicConfig(format="fastmask: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels and paths in any script, on any console
    try:
        with stopping_cleanly():
            if args.command in ("init", "count", "cache"):
                return int(globals()[args.command](args))
            from . import config_commands

            return int(getattr(config_commands, args.command)(args))
    except (FastMaskError, OSError) as error:
        remark(f"fastmask: {error}")
        return 1 if isinstance(error, DataError) else 2
    except KeyboardInterrupt as stop:
        remark("fastmask: Stopped. What was finished is kept.")
        return 128 + (int(stop.args[0]) if isinstance(stop, Terminated) else signal.SIGINT)


def init(args: argparse.Namespace) -> int:
    from ..formats.detect import propose

    config, undecided, problems, notes = propose.config_for(args.folder, args.output, args.format, args.encoding)
    if args.output:
        with open(args.output, "x", encoding="utf-8") as file:  # never over a config that someone has edited
            file.write(config)
        say(f"Wrote {args.output}. Read its comments, then run: fastmask validate {shlex.quote(args.output)}")
    else:
        with reader_may_leave():
            sys.stdout.buffer.write(config.encode())  # a config is UTF-8, whatever the console's code page
    for note in (*notes, *problems[:3]):
        remark(f"fastmask: {note}")
    if undecided:
        keys = " and ".join(f"`{key}`" for key in undecided)
        remark(f"fastmask: The files do not settle {keys}. Choose, as the config's comments say.")
    return 1 if undecided or problems else 0


def count(args: argparse.Namespace) -> int:
    from ..counting import choice, tables

    # A shell on Windows leaves wildcards to the program, and no shell takes a million arguments.
    paths = [
        match
        for path in args.files
        for match in ([path] if os.path.exists(path) else sorted(glob.glob(path)) or [path])
    ]
    counter = choice.for_job(args.backend, tables.pixels_in(paths))
    remark(f"Counting on {counter.device}")
    if args.output is None:
        with reader_may_leave():
            gate.raise_errors(tables.write_csv(paths, args.num_labels, counter, sys.stdout, sys.stdout.isatty()))
        return 0
    target = os.path.realpath(args.output)
    is_data = discovery.extension_of(target) in (*images.EXTENSIONS, ".npy", ".npz")
    if is_data or target in map(os.path.realpath, paths):  # as after `-o *.npy`
        raise ConfigError(f"{args.output}: The table would replace a file of frames. Give -o a .csv file.")
    if os.path.isfile(target) and discovery.extension_of(target) not in ("", ".csv") and not tables.is_table(target):
        raise ConfigError(f"{args.output}: The table would replace a file that is no table. Give -o a .csv file.")
    with files.saving(args.output) as file:
        errors = tables.write_csv(paths, args.num_labels, counter, codecs.getwriter("utf-8")(file, "backslashreplace"))
        if errors and os.path.isfile(target) and os.path.getsize(target):
            remark(f"{args.output} is left as it was, since the new table would lack some files.")
            raise DataError(*errors)
    gate.raise_errors(errors)
    return 0


def cache(args: argparse.Namespace) -> int:
    from_config = None
    if args.config:
        from ..dataset.config import DataConfig

        from_config = DataConfig(args.config).cache_dir
    folder = store.choose_folder(args.cache_dir, from_config)
    if args.action != "prune" and (args.unused_days, args.max_gb) != (None, None):
        raise ConfigError("--unused-days and --max-gb go with `cache prune`.")
    if args.action == "prune":
        days = 30 if args.unused_days is None else args.unused_days
        say(f"Deleted {_amount(upkeep.prune(folder, days, math.inf if args.max_gb is None else args.max_gb * 1e9))}")
    elif args.action == "clear":
        say(f"Deleted {_amount(upkeep.clear(folder))}")
    say(f"{folder} holds {_amount(upkeep.usage(folder))}")
    return 0


def _amount(usage: upkeep.Usage) -> str:
    return f"{plural(usage.files, 'file')}, {usage.size / 1e6:,.2f} MB"
