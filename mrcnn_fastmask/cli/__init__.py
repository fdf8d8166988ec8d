"""The `fastmask` command. Exit status: 0 fine, 1 the data has errors, 2 the call or the config is wrong."""

from __future__ import annotations

import argparse
from typing import Sequence

from .. import __version__
from ..counting import BACKENDS


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    args = _parser().parse_args(argv)
    from . import commands  # late, so that --help loads no library

    return commands.run(args)


def _not_negative(text: str) -> float:
    if not float(text) >= 0:
        raise argparse.ArgumentTypeError("it must be 0 or more")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fastmask", description="Fast, validated data for Mask R-CNN.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")

    def command(name: str, summary: str, has_cache: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if has_cache:
            sub.add_argument("--cache-dir", metavar="DIR", help="default: FASTMASK_CACHE, the config's, or the user's")
        return sub

    demo = command("demo", "write a small data set and its config, precache it and validate it")
    demo.add_argument("folder", nargs="?", default="fastmask-demo", metavar="FOLDER", help="default: %(default)s")
    demo.set_defaults(split=None, jobs=-1, backend="auto", dask=None)

    precache = command("precache", "render the cache, then validate instance sizes")
    precache.add_argument("--dask", metavar="ADDRESS", help="render on this Dask scheduler's workers")
    validate = command("validate", "list what is wrong with a data set")
    validate.add_argument("--json", action="store_true", help="print JSON with `ok` and every finding")
    export = command("export", "write sharded TFRecords, named after each split")
    validate.add_argument("--html", metavar="FILE", help="also write one self-contained page, with pictures")
    profile = command("profile", "show where a training sample's time goes")
    for sub in (validate, profile):
        sub.add_argument("--trainer", metavar="FILE.py:CLASS", help="the host's Config, from a script")
    for sub in (precache, validate, export, profile):
        sub.add_argument("config", metavar="CONFIG", help="the data set's YAML file")
        sub.add_argument("--split", help="default: all")
    for sub in (precache, validate, export):
        sub.add_argument("--jobs", type=int, default=-1, metavar="N", help="cores to use; default: all")
    for sub in (precache, validate):
        sub.add_argument("--backend", choices=BACKENDS, default="auto", help="what counts the pixels")
    export.add_argument("folder", metavar="FOLDER")
    export.add_argument("--shards", type=int, metavar="N", help="default: one for every 128 MB")

    convert = command("convert", "write a data set in another format, with a config that reads it")
    convert.add_argument("config", metavar="CONFIG", help="the data set's YAML file")
    convert.add_argument("folder", metavar="FOLDER", help="it gets a subfolder for each split, if there are several")
    convert.add_argument(
        "--to", required=True, metavar="FORMAT", help="coco, labelme, via, yolo, label_image, mask_files or csv"
    )
    convert.add_argument("--no-images", action="store_true", help="leave the photos where they are")
    convert.add_argument("--split", help="default: all")
    convert.add_argument("--jobs", type=int, default=-1, metavar="N", help="cores to use; default: all")

    evaluate = command("evaluate", "hold predictions against the labels, and print COCO's AP")
    evaluate.add_argument("config", metavar="CONFIG", help="the YAML file of the labels")
    evaluate.add_argument("predictions", metavar="PREDICTIONS", help="their YAML file, or a COCO results file")
    evaluate.add_argument("--split", help="default: the only one, or val")
    evaluate.add_argument(
        "--max-detections", type=int, metavar="N", help="for a class in an image; pycocotools takes 100"
    )
    evaluate.add_argument("--json", action="store_true", help="print every figure as JSON")
    evaluate.add_argument("--html", metavar="FILE", help="also write one self-contained page, with pictures")

    init = command("init", "print a config for the data in a folder", has_cache=False)
    init.add_argument("folder", metavar="FOLDER")
    init.add_argument("-o", "--output", metavar="FILE", help="write it to a new file, with a relative root")
    init.add_argument("--format", help="look only for this format")
    init.add_argument("--encoding", help="the code page of text files that are not Unicode, such as gbk")

    count = command("count", "print the pixels of each label in each frame, as CSV", has_cache=False)
    count.add_argument("files", nargs="+", metavar="FILE", help=".npy, .npz, PNG or multi-page TIFF")
    count.add_argument("-o", "--output", metavar="FILE", help="write the table to a file")
    count.add_argument("--num-labels", type=int, metavar="N", help="refuse values of N and above")
    count.add_argument("--backend", choices=BACKENDS, default="auto", help="what counts the pixels")

    cache = command("cache", "look after the cache; it only ever deletes its own files")
    cache.add_argument("action", choices=("info", "prune", "clear"))
    cache.add_argument("--config", metavar="FILE", help="a config whose `cache_dir` to use")
    cache.add_argument("--unused-days", type=_not_negative, metavar="N", help="prune what was unused this long (30)")
    cache.add_argument("--max-gb", type=_not_negative, metavar="N", help="prune the least recently used above this")
    return parser
