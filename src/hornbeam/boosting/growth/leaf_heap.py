"""A binary heap of nodes, in the order in which a leaf-wise tree would split them."""

from hornbeam.runtime.kernel import Array, inline, subkernel


@inline
def _goes_before(a: int, b: int, nodes: Array, splits: Array) -> bool:
    first, second = nodes[a], nodes[b]
    if first.forced or second.forced:
        if first.forced != second.forced:
            return bool(first.forced)
        if first.depth != second.depth:
            return bool(first.depth < second.depth)
    elif splits[a].gain != splits[b].gain:
        return bool(splits[a].gain > splits[b].gain)
    return bool(first.leaf < second.leaf)


@subkernel
def push(heap: Array, size: int, node: int, nodes: Array, splits: Array) -> int:
    """Add `node` if it has a split, and return the heap's new size."""
    if splits[node].feature < 0:
        return size
    at = size
    while at > 0 and _goes_before(node, heap[(at - 1) >> 1], nodes, splits):
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = node
    return size + 1


@subkernel
def pop(heap: Array, size: int, nodes: Array, splits: Array) -> int:
    """Remove the top, and return the heap's new size."""
    size -= 1
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _goes_before(heap[child + 1], heap[child], nodes, splits):
            child += 1
        if not _goes_before(heap[child], heap[size], nodes, splits):
            break
        heap[at], at = heap[child], child
    heap[at] = heap[size]
    return size
