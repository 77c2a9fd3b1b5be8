"""All the trees of a model file."""

from collections.abc import Sequence

from hornbeam.model.file.fields import Fields, Lines, numbered_lines
from hornbeam.model.file.tree_text import read_tree, write_tree
from hornbeam.model.tree import Tree


class TreeBlocks:
    """The trees in `content[start:stop]`, counted but not yet checked."""

    def __init__(self, content: bytes, start: int, stop: int) -> None:
        self._blocks: list[Lines] = []
        for entry in numbered_lines(content[start:stop], content.count(b"\n", 0, start) + 1):
            if entry[1].startswith("Tree="):
                self._blocks.append([])
            self._blocks[-1].append(entry)
        self.line_after = content.count(b"\n", 0, stop) + 1

    def __len__(self) -> int:
        return len(self._blocks)

    def read(self, num_features: int) -> list[Tree]:
        return [
            read_tree(Fields(block, f"tree {index}", block[0][0]), num_features)
            for index, block in enumerate(self._blocks)
        ]


def write_trees(trees: Sequence[Tree], first_index: int = 0) -> list[str]:
    """Each tree's block."""
    return [write_tree(tree, index) for index, tree in enumerate(trees, first_index)]
