"""One function for each command. Each returns the exit status."""

from __future__ import annotations

import argparse
import codecs
import contextlib
import glob
import io
import json
import logging
import math
import os
import shlex
import sys
from typing import Iterator

from ..cache import store, upkeep
from ..core import ConfigError, DataError, FastMaskError, plural
from ..dataset.config import DataConfig
from ..dataset.facade import FastMaskDataset
from ..formats import discovery
from ..io import files, images
from ..matterport.trainer import Trainer
from ..sources import gate
from ..sources.user import as_source
from ..validation import page
from ..validation.report import Report
from ..validation.summary import worst_first


def run(args: argparse.Namespace) -> int:
    """Call the function that has the command's name, and turn what it raises into a message."""
    logging.basicConfig(format="fastmask: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels and paths in any script, on any console
    try:
        return int(globals()[args.command](args))
    except (FastMaskError, OSError) as error:
        print(f"fastmask: {error}", file=sys.stderr)
        return 1 if isinstance(error, DataError) else 2
    except KeyboardInterrupt:
        print("fastmask: Stopped. What was finished is kept.", file=sys.stderr)
        return 130


def demo(args: argparse.Namespace) -> int:
    from .demo import write_demo

    args.config = write_demo(args.folder)
    status = precache(args)
    print(f"Next, try: fastmask validate {shlex.quote(args.config)} --html report.html")
    return status


def precache(args: argparse.Namespace) -> int:
    ok = True
    for split, dataset in _splits(args):
        summary = "not all images could be rendered"
        if not isinstance(dataset, DataError):
            with contextlib.suppress(DataError):  # validation lists the same errors
                counts = dataset.precache(args.jobs, dask=args.dask)
                summary = f"{counts.rendered:,} rendered, {counts.reused:,} reused, in {dataset.cache_dir}"
        report = _report(dataset, None, args)
        print(f"[{split}] {summary}\n{report}\n", flush=True)
        ok &= report.ok
    return 0 if ok else 1


def validate(args: argparse.Namespace) -> int:
    if args.html and not args.html.lower().endswith((".html", ".htm")):  # it must never replace a config
        raise ConfigError(f"--html {args.html}: Give a file name that ends in .html.")
    trainer = _trainer(args)
    reports = {split: _report(dataset, trainer, args) for split, dataset in _splits(args)}
    ok = all(report.ok for report in reports.values())
    if args.json:
        splits = {split: report.to_dict() for split, report in reports.items()}
        findings = [{**item, "split": split} for split, summary in splits.items() for item in summary.pop("findings")]
        print(json.dumps({"ok": ok, "findings": findings, "splits": splits}, indent=2))
    else:
        print("\n\n".join(f"[{split}] {report}" for split, report in reports.items()))
    if args.html:
        with files.saving(args.html) as file:
            file.write(page.render(reports, os.path.basename(args.config)).encode())
        print(f"Wrote {args.html}", file=sys.stderr)
    return 0 if ok else 1


def profile(args: argparse.Namespace) -> int:
    from ..matterport.profile import profile

    trainer = _trainer(args) or DataConfig(args.config).trainer
    if trainer is None:
        print("With matterport's default Config; --trainer takes yours.")
    for split, dataset in _good_splits(args):
        print(f"[{split}]", "\n".join(profile(dataset, trainer or Trainer({}, fill_in=True))), flush=True)
    return 0


def _trainer(args: argparse.Namespace) -> Trainer | None:
    from .trainer_script import load_config

    return Trainer(load_config(args.trainer), fill_in=True) if args.trainer else None


def _splits(args: argparse.Namespace) -> Iterator[tuple[str, FastMaskDataset | DataError]]:
    config = DataConfig(args.config)
    for split in [args.split] if args.split else config.splits:
        try:
            yield split, config.load(split, args.cache_dir)
        except DataError as error:
            yield split, error


def _good_splits(args: argparse.Namespace) -> Iterator[tuple[str, FastMaskDataset]]:
    for split, dataset in _splits(args):
        if isinstance(dataset, DataError):
            raise dataset
        yield split, dataset


def _report(dataset: FastMaskDataset | DataError, trainer: Trainer | None, args: argparse.Namespace) -> Report:
    if isinstance(dataset, DataError):
        return Report(worst_first(dataset.findings), [], "no device")
    return dataset._fastmask_validate(trainer, args.backend, args.jobs, sizes_only=args.command != "validate")


def export(args: argparse.Namespace) -> int:
    from ..tfdata.writing import write_together

    sources = {split: as_source(dataset) for split, dataset in _good_splits(args)}
    for split, (shards, records) in write_together(sources, args.folder, args.shards, args.jobs).items():
        print(f"[{split}] {plural(records, 'record')} in {plural(len(shards), 'shard')}, from {shards[0]}")
    return 0


def init(args: argparse.Namespace) -> int:
    from ..formats.detect import propose

    config, works = propose.config_for(args.folder, args.output, args.format, args.encoding)
    if args.output:
        with open(args.output, "x", encoding="utf-8") as file:  # never over a config that someone has edited
            file.write(config)
        print(f"Wrote {args.output}. Read its comments, then run: fastmask validate {shlex.quote(args.output)}")
    else:
        sys.stdout.buffer.write(config.encode())  # a config is UTF-8, whatever the console's code page
    return 0 if works else 1


def count(args: argparse.Namespace) -> int:
    from ..counting import choice, tables

    # A shell on Windows leaves wildcards to the program, and no shell takes a million arguments.
    paths = [
        match
        for path in args.files
        for match in ([path] if os.path.exists(path) else sorted(glob.glob(path)) or [path])
    ]
    counter = choice.for_job(args.backend, tables.pixels_in(paths))
    print(f"Counting on {counter.device}", file=sys.stderr)
    if args.output is None:
        gate.raise_errors(tables.write_csv(paths, args.num_labels, counter, sys.stdout))
        return 0
    target = os.path.realpath(args.output)
    is_data = discovery.extension_of(target) in (*images.EXTENSIONS, ".npy", ".npz")
    if is_data or target in map(os.path.realpath, paths):  # as after `-o *.npy`
        raise ConfigError(f"{args.output}: The table would replace a file of frames. Give -o a .csv file.")
    with files.saving(args.output) as file:
        errors = tables.write_csv(paths, args.num_labels, counter, codecs.getwriter("utf-8")(file, "backslashreplace"))
        if errors and os.path.isfile(target) and os.path.getsize(target):
            print(f"{args.output} is left as it was, since the new table would lack some files.", file=sys.stderr)
            raise DataError(*errors)
    gate.raise_errors(errors)
    return 0


def cache(args: argparse.Namespace) -> int:
    folder = store.choose_folder(args.cache_dir, DataConfig(args.config).cache_dir if args.config else None)
    if args.action != "prune" and (args.unused_days, args.max_gb) != (None, None):
        raise ConfigError("--unused-days and --max-gb go with `cache prune`.")
    if args.action == "prune":
        days = 30 if args.unused_days is None else args.unused_days
        print(f"Deleted {_amount(upkeep.prune(folder, days, math.inf if args.max_gb is None else args.max_gb * 1e9))}")
    elif args.action == "clear":
        print(f"Deleted {_amount(upkeep.clear(folder))}")
    print(f"{folder} holds {_amount(upkeep.usage(folder))}")
    return 0


def _amount(usage: upkeep.Usage) -> str:
    return f"{plural(usage.files, 'file')}, {usage.size / 1e6:,.2f} MB"
