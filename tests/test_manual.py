"""Every example of the README and of docs/ runs, and what the pages point at exists. `manual` has the rules.

A page that is not in `manual.ELSEWHERE` runs here, so a new page or block is run without being listed anywhere.
"""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

import manual
import numpy as np
import pytest
import yaml
from helpers import TWO, dense, noisy_imports, photo, write
from PIL import Image
from training_helpers import config

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main
from mrcnn_fastmask.sources.catalog import Catalog

RUN_HERE = [page for page in manual.PAGES if page not in manual.ELSEWHERE and manual.blocks(page)]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_other_data():
    """What the examples need besides the demo."""
    for stem in "abc":
        write(Path(f"cells/images/{stem}.png"), photo((60, 80), ord(stem)))
        write(Path(f"cells/masks/{stem}.png"), (TWO > 0).repeat(10, 0).repeat(10, 1) * np.uint8(255))
    write(Path("raw/day1/a_img.tif"), photo(TWO.shape))
    write(Path("masks/day1/a_masks.tif"), TWO)


class OldDataset(Catalog):
    """A user's own, with slow and obvious code."""

    def __init__(self):
        super().__init__()
        for class_id, name in enumerate(["circle", "square", "triangle"], 1):
            self.add_class("shapes", class_id, name)
        for stem in ("000", "001", "002"):
            paths = {"mask_path": f"fastmask-demo/masks/{stem}.png", "yaml_path": f"fastmask-demo/names/{stem}.yaml"}
            self.add_image("shapes", stem, f"fastmask-demo/images/{stem}.jpg", **paths)
        self.prepare()

    def load_image(self, image_id):
        return np.array(Image.open(self.image_info[image_id]["path"]))

    def load_mask(self, image_id):
        info = self.image_info[image_id]
        labels = yaml.safe_load(Path(info["yaml_path"]).read_text())["label_names"][1:]
        return dense(np.array(Image.open(info["mask_path"]))), np.array([self.class_names.index(n) for n in labels])


@noisy_imports
@pytest.mark.parametrize("page", RUN_HERE)
def test_examples_run(page):
    write_other_data()
    manual.run(page, {**manual.demo_names(), "config": config(NUM_CLASSES=4), "old": OldDataset()})


@pytest.mark.parametrize("page", manual.ELSEWHERE)
def test_other_pages_are_run_where_they_are_said_to_be(page):
    assert page in manual.PAGES and page in (manual.TOP / "tests" / manual.ELSEWHERE[page]).read_text("utf-8")


@pytest.mark.parametrize(
    "block",
    [
        "```python\nfm.no_such_thing\n```",
        "- In a list:\n\n  ```python\n  1 / 0\n  ```",
        "```sh\nfastmask cache info --no-such-option\n```",
        "```sh\nfastmask validate gone.yaml\n```",
        "```sh\nfastmask cache info  # exits with 1\n```",
        "```sh\nls\n```",
        "```yaml\nno_such_key: 1\n```",
        "```yaml\nclasses: [circle]\n```",
        "```python\nprint('one')\n```\n\n```text\ntwo\n```",
        "```bash\nfastmask cache info\n```",
        "```\nfastmask cache info\n```",
    ],
)
def test_block_that_is_wrong_or_cannot_be_run_fails(block, monkeypatch):
    monkeypatch.setitem(manual.PAGES, "new.md", write(Path("new.md"), f"# New\n\n{block}\n"))
    with pytest.raises(AssertionError, match=r"new\.md:\d+: This"):
        manual.run("new.md", {"fm": fm})


def prose_of(path):
    return manual.FENCE.sub("", path.read_text("utf-8"))


@pytest.mark.parametrize("page", manual.PAGES)
def test_no_code_stands_outside_a_fence(page):
    assert re.findall(r"```|~~~|<pre|\n\n {4}\S.*", prose_of(manual.PAGES[page])) == []


@pytest.mark.parametrize("page", manual.PAGES)
def test_links_lead_somewhere(page):
    path = manual.PAGES[page]
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose_of(path)):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose_of(target))
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], link


def test_readme_lists_every_page():
    readme = manual.PAGES["README.md"].read_text("utf-8")
    assert [page for page in manual.PAGES if f"(docs/{page})" not in readme] == ["README.md"]


def test_names_and_options_in_the_prose_exist(capsys):
    prose = " ".join(map(prose_of, manual.PAGES.values()))
    assert set(re.findall(r"`fm\.(\w+)", prose)) <= {*fm.__all__, "pytorch", "tfdata"}
    for command in set(re.findall(r"`fastmask ([a-z]+)", prose)):
        with contextlib.suppress(SystemExit):
            main([command, "--help"])
    printed = capsys.readouterr()
    assert printed.err == ""
    in_commands = " ".join(re.findall(r"`((?:fastmask |--)[^`]*)`", prose))
    assert set(re.findall(r"--[\w-]+", in_commands)) <= set(re.findall(r"--[\w-]+", printed.out))


def test_symptoms_quote_real_messages_and_codes():
    source = "".join(path.read_text("utf-8") for path in Path(fm.__file__).parent.rglob("*.py"))
    symptoms = " ".join(re.findall(r"(?m)^\| ([^|]+) \|", prose_of(manual.PAGES["troubleshooting.md"])))
    quoted = [*re.findall(r'"([^"]+)"', symptoms), *re.findall(r"`([a-z]+(?:-[a-z]+)+)`", symptoms)]
    assert len(quoted) > 20 and [words for words in quoted if words not in source] == []


@pytest.mark.skipif(sys.version_info < (3, 15), reason="one Python is enough")
def test_reference_is_current():
    subprocess.run([sys.executable, manual.TOP / "tools/write_reference.py", "reference.md"], check=True)
    is_current = Path("reference.md").read_text("utf-8") == manual.PAGES["reference.md"].read_text("utf-8")
    assert is_current, "Run: python tools/write_reference.py"
