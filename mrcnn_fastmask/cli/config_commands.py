"""The commands that take a data set's config. Each returns the exit status."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shlex
import sys
from typing import Iterator

from ..core import ConfigError, DataError, plural
from ..dataset.config import DataConfig
from ..dataset.facade import FastMaskDataset
from ..io import files
from ..matterport.trainer import Trainer
from ..pytorch.trainer import TorchTrainer
from ..sources.user import as_source
from ..validation import page
from ..validation.report import Report
from ..validation.summary import worst_first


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
    if isinstance(trainer, TorchTrainer):
        raise ConfigError(f"{args.config}: `trainer` is torchvision's, and profile times a matterport-style feed.")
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
