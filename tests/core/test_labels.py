import pytest

import mrcnn_fastmask as fm
from mrcnn_fastmask.core.labels import LabelRule

CLASSES = ["cat", "Dog", "m", "m8", "1", "café"]
RULE = LabelRule(CLASSES, {"kitten": "cat"}, ["collar"], numbered=True)


@pytest.mark.parametrize(
    ("label", "name"),
    [
        *((label, "cat") for label in ("cat", " CAT ", "cat2", "cat-0", "cat_11", "Cat 3", "kitten", "Kitten2")),
        ("dog", "Dog"),
        ("m", "m"),
        ("m8", "m8"),
        ("m8_2", "m8"),
        ("1-2", "1"),
        ("cafe\u0301", "café"),
        *((label, None) for label in ("collar", "Collar7", "__ignore__")),
    ],
)
def test_label_becomes_class(label, name):
    assert RULE.class_of(label) == name


@pytest.mark.parametrize("label", ["cats", "bobcat", "m10", "m82", "12", "01", "_background_"])
def test_other_labels_are_errors(label):
    with pytest.raises(fm.DataError, match=repr(label)):
        RULE.class_of(label)


def test_category_tables_keep_their_numbers():
    with pytest.raises(fm.DataError, match="Did you mean 'cat'"):
        LabelRule(["cat"], {}, [], numbered=False).class_of("cat2")


def test_exact_name_wins_and_a_tie_is_an_error():
    rule = LabelRule(["cat", "Cat"], {}, [], numbered=True)
    assert rule.class_of("Cat") == "Cat"
    with pytest.raises(fm.DataError, match="fits 'Cat' and 'cat'"):
        rule.class_of("CAT")


def test_alias_must_point_to_a_class():
    with pytest.raises(fm.ConfigError, match="Did you mean 'cat'"):
        LabelRule(["cat"], {"kitten": "cta"}, [], numbered=True)
