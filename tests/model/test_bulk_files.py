"""Many trees at once are read and written just as one at a time."""

import dataclasses
import pickle
import re

import numpy as np
import pytest

from hornbeam.errors import ModelFileError
from hornbeam.model.file import tree_blocks
from hornbeam.model.file.bulk_reader import BulkFields
from hornbeam.model.file.fields import spaced, spaced_each
from hornbeam.model.file.tree_blocks import TreeBlocks, write_trees
from hornbeam.model.file.tree_text import write_tree
from hornbeam.model.tree import Tree
from tests.model import reference
from tests.model.forests import (
    MODELS,
    forest_of,
    lightgbm_model,
    predicted,
    random_rows,
    random_tree,
    renumbered,
)


def tree_section(text):
    return text[text.index("Tree=0") : text.index("end of trees")]


def random_trees(count):
    random = np.random.default_rng(0)
    trees = [random_tree(random, int(random.integers(1, 9)), 6) for _ in range(count)]
    return [*trees, renumbered(random, random_tree(random, 12, 6))]


def contents(value):
    if dataclasses.is_dataclass(value):
        return [contents(getattr(value, field.name)) for field in dataclasses.fields(value)]
    return (value.dtype, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)


def outcome(text, monkeypatch, in_bulk):
    monkeypatch.setattr(tree_blocks, "_BULK_BYTES", 0 if in_bulk else np.inf)
    monkeypatch.setattr(tree_blocks, "_PIECE_BYTES", 1500 if in_bulk else 10**9)
    try:
        blocks = TreeBlocks(text.encode(), 0, len(text.encode()))
        return len(blocks), blocks.line_after, [contents(tree) for tree in blocks.read(6)]
    except ModelFileError as error:
        return str(error)


@pytest.mark.parametrize("name", [*MODELS, "random"])
def test_intact_trees_need_no_second_reading(name, monkeypatch):
    if name == "random":
        text = "".join(write_trees(random_trees(60)))
    else:
        text = tree_section(lightgbm_model(name).model_to_string())
    expected = outcome(text, monkeypatch, in_bulk=False)
    monkeypatch.delattr(tree_blocks, "read_tree")
    assert outcome(text, monkeypatch, in_bulk=True) == expected


def test_a_changed_file_gives_the_same_trees_or_the_same_error(monkeypatch):
    random = np.random.default_rng(0)
    linear = tree_section(lightgbm_model("linear").model_to_string())
    text = "".join(write_trees(random_trees(3))) + linear[linear.index("Tree=5") :]
    pieces = re.split(r"(?<=[\n= ])", text)
    words = ["", " ", "0", "1", "-1", "2", "-3", "6", "12", "1.5", "2147483647", "4294967296", "-"]
    words += ["1e400", "nan", "inf", "x", "1e", "1_0", "+1", "1\t", "\n", "é", "9" * 20, "1 1"]
    words += ["num_cat=", "is_linear=", "leaf_weight=", "Tree=", "other="]
    refused = 0
    for _ in range(700):
        changed, place = list(pieces), random.integers(1, len(pieces) - 4)
        changed[place] = random.choice(words) + changed[place][-1].strip("=")
        expected = outcome("".join(changed), monkeypatch, in_bulk=False)
        assert outcome("".join(changed), monkeypatch, in_bulk=True) == expected
        refused += isinstance(expected, str)
    assert 200 < refused < 600


def test_a_cycle_apart_from_the_root_is_found_in_bulk(monkeypatch):
    tree = random_tree(np.random.default_rng(0), 3, 6)
    tree.left_child[:], tree.right_child[:] = (-1, 1), (-2, -3)
    assert "cycle apart from the root" in outcome(write_tree(tree, 0), monkeypatch, in_bulk=True)


def awkward_floats():
    random = np.random.default_rng(0)
    tens = np.array([float(f"1e{power}") for power in range(-323, 309)])
    twos = np.ldexp(1.0, np.arange(-1074, 1024))
    exact = np.concatenate([tens, twos, [0.0, np.inf, 2.0**53 + 2]])
    any_bits = random.integers(0, 0x7FF << 52, 5000).view(np.float64)
    everyday = random.normal(size=5000) * 10.0 ** random.integers(-8, 18, 5000)
    sizes = np.concatenate([exact, np.nextafter(exact, 0), any_bits, everyday, everyday.round()])
    return sizes * random.choice([-1, 1], len(sizes))


@pytest.mark.parametrize("style", ["", ".17g", "g", ".17e", ".20g", ".3f"])
def test_floats_are_correctly_rounded(style):
    words = [format(value, style) for value in awkward_floats().tolist()]
    ties = [2**53 + 1, 2**53 + 3, 2**58 + 32, 2**58 + 33, "4503599627370497.5", "1e23", "1.", ".5"]
    words += map(str, ties)
    text = np.frombuffer(f"Tree=0\n\n\nthreshold={' '.join(words)}\n".encode(), np.uint8)
    fields = BulkFields(text, np.flatnonzero(text == ord("\n")))
    found = fields.floats("threshold", np.array([len(words)]))
    assert found.tobytes() == np.array([float(word) for word in words]).tobytes()


def test_many_arrays_are_spelled_as_one_is():
    values = np.append(awkward_floats(), np.nan)
    starts = np.array([0, 0, 1, 1, 700, len(values)])
    assert spaced_each(values, starts) == [spaced(part) for part in np.split(values, starts[1:-1])]
    trees = random_trees(300)
    assert write_trees(trees, 7) == [write_tree(tree, i) for i, tree in enumerate(trees, 7)]


def test_trees_read_in_bulk_can_be_mixed_changed_and_pickled(monkeypatch):
    monkeypatch.setattr(tree_blocks, "_BULK_BYTES", 0)
    plain = random_trees(12)
    content = "".join(write_trees(plain)).encode()

    def rearranged(trees):
        changed = [trees[5].scaled(2.0), pickle.loads(pickle.dumps(trees[6])), plain[0]]
        return [*trees[1:4], *changed, *trees[:7:-1], trees[8], trees[9], plain[1]]

    expected, found = rearranged(plain), rearranged(TreeBlocks(content, 0, len(content)).read(6))
    rows = random_rows(np.random.default_rng(0), 50, 6)
    raw = reference.raw_scores(expected, 1, rows)[0]
    assert predicted(forest_of(found, 6), rows).tolist() == raw.tolist()
    assert list(map(contents, found)) == list(map(contents, expected))
    assert type(found[4]) is Tree
