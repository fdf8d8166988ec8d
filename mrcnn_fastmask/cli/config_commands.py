"""The commands that take a data set's config. Each returns the exit status."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shlex
from typing import Iterator

from ..core import ConfigError, DataError, first_few, plural
from ..dataset.config import DataConfig
from ..dataset.facade import FastMaskDataset
from ..io import files
from ..matterport.trainer import Trainer
from ..pytorch.trainer import TorchTrainer
from ..sources.user import as_source
from ..validation import page, text
from ..validation.report import Report
from ..validation.summary import worst_first
from .terminal import remark, say


def demo(args: argparse.Namespace) -> int:
    from .demo import write_demo

    args.config = write_demo(args.folder)
    status = precache(args)
    say(f"Next, try: fastmask validate {shlex.quote(args.config)} --html report.html")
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
        say(f"[{split}] {summary}\n{report}\n")
        ok &= report.ok
    return 0 if ok else 1


def validate(args: argparse.Namespace) -> int:
    _check_page_name(args.html)
    trainer = _trainer(args)
    reports = {split: _report(dataset, trainer, args) for split, dataset in _splits(args)}
    ok = all(report.ok for report in reports.values())
    if args.json:
        splits = {split: report.to_dict() for split, report in reports.items()}
        findings = [{**item, "split": split} for split, summary in splits.items() for item in summary.pop("findings")]
        say(json.dumps({"ok": ok, "findings": findings, "splits": splits}, indent=2))
    else:
        say(text.of_splits(reports))
    if args.html:
        _write_page(args.html, page.render(reports, os.path.basename(args.config)))
    return 0 if ok else 1


def evaluate(args: argparse.Namespace) -> int:
    from ..evaluation.results import Results
    from ..evaluation.run import evaluate_sources

    _check_page_name(args.html)
    config = DataConfig(args.config)
    split = args.split or _split_to_evaluate(config, "val")
    truth = config.load(split, args.cache_dir)
    if args.predictions.lower().endswith((".yaml", ".yml")):
        other = DataConfig(args.predictions)
        found = as_source(other.load(_split_to_evaluate(other, split), args.cache_dir))
    else:
        found = Results(args.predictions, truth)
    scores = evaluate_sources(as_source(truth), found, args.max_detections)
    if args.html:
        _write_page(args.html, scores.to_html(os.path.basename(args.predictions)))
    say(json.dumps(scores.to_dict(), indent=2) if args.json else scores)
    return 0


def _split_to_evaluate(config: DataConfig, wanted: str) -> str:
    if wanted not in config.splits and len(config.splits) > 1:
        raise ConfigError(f"{config.path}: It has the splits {first_few(config.splits)}. Choose one with --split.")
    return wanted if wanted in config.splits else config.splits[0]


def _check_page_name(path: str | None) -> None:
    if path and not path.lower().endswith((".html", ".htm")):  # it must never replace a config
        raise ConfigError(f"--html {path}: Give a file name that ends in .html.")


def _write_page(path: str, content: str) -> None:
    with files.saving(path) as file:
        file.write(content.encode())
    remark(f"Wrote {path}")


def convert(args: argparse.Namespace) -> int:
    from ..saving.run import Options, category_ids_of, save_together

    datasets = dict(_good_splits(args))
    sources = {split: as_source(dataset) for split, dataset in datasets.items()}
    options = Options(args.to, None, not args.no_images, args.jobs, category_ids_of(next(iter(datasets.values()))))
    for split, saved in save_together(sources, args.folder, options).items():
        say(f"[{split}] {saved}")
    left = DataConfig(args.config).training_keys
    if left:
        say(f"The new config lacks {first_few(left)}. Copy over what you need; a `group` must fit the new paths.")
    return 0


def profile(args: argparse.Namespace) -> int:
    from ..matterport.profile import profile

    trainer = _trainer(args) or DataConfig(args.config).trainer
    if isinstance(trainer, TorchTrainer):
        raise ConfigError(f"{args.config}: `trainer` is torchvision's, and profile times a matterport-style feed.")
    if trainer is None:
        say("With matterport's default Config; --trainer takes yours.")
    for split, dataset in _good_splits(args):
        say(f"[{split}] " + "\n".join(profile(dataset, trainer or Trainer({}, fill_in=True))))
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
        say(f"[{split}] {plural(records, 'record')} in {plural(len(shards), 'shard')}, from {shards[0]}")
    return 0
