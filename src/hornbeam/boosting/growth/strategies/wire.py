"""Histograms as they travel: int64 words that a plain sum reduces, in a block for each rank.

A bin's three sums share words where the node's count of rows proves that they fit. Packing is
linear, so the sum of the ranks' words is the packing of their sums. Only the chosen features
travel, and not their last bin, which holds the node's totals.
"""

from hornbeam.runtime.kernel import Array, inline, kernel


@inline
def _bit_length(value: int) -> int:
    bits = 0
    while value >> bits:
        bits += 1
    return bits


@inline
def _layout(count: int, limit: int) -> tuple[int, int, int]:
    """The words of a bin, the bits of its count, and those of a signed sum of gradients."""
    count_bits, sum_bits = _bit_length(count), _bit_length(count * limit) + 1
    words = 1 if count_bits + 2 * sum_bits <= 64 else 2 if count_bits + sum_bits <= 64 else 3
    return words, count_bits, sum_bits


@inline
def _pack_bins(
    histogram: Array, bins: slice, layout: tuple[int, int, int], wire: Array, at: int
) -> int:
    words, count_bits, sum_bits = layout
    grads, hesses, counts = histogram[0][bins], histogram[1][bins], histogram[2][bins]
    size = len(grads)
    first, second, third = wire[at:], wire[at + size :], wire[at + 2 * size :]
    if words == 1:
        for i in range(size):
            first[i] = (((grads[i] << sum_bits) + hesses[i]) << count_bits) + counts[i]
    elif words == 2:
        for i in range(size):
            first[i], second[i] = grads[i], (hesses[i] << count_bits) + counts[i]
    else:
        for i in range(size):
            first[i], second[i], third[i] = grads[i], hesses[i], counts[i]
    return at + words * size


@inline
def _unpack_bins(
    histogram: Array, bins: slice, layout: tuple[int, int, int], wire: Array, at: int
) -> int:
    words, count_bits, sum_bits = layout
    grads, hesses, counts = histogram[0][bins], histogram[1][bins], histogram[2][bins]
    size, count_mask, spare_bits = len(grads), (1 << count_bits) - 1, 64 - sum_bits
    first, second, third = wire[at:], wire[at + size :], wire[at + 2 * size :]
    if words == 1:
        for i in range(size):
            sums = first[i] >> count_bits
            hess = (sums << spare_bits) >> spare_bits
            grads[i], hesses[i], counts[i] = (sums - hess) >> sum_bits, hess, first[i] & count_mask
    elif words == 2:
        for i in range(size):
            grads[i], hesses[i] = first[i], second[i] >> count_bits
            counts[i] = second[i] & count_mask
    else:
        for i in range(size):
            grads[i], hesses[i], counts[i] = first[i], second[i], third[i]
    return at + words * size


@kernel
def pack(
    histograms: Array,
    places: Array,
    nodes: Array,
    features: Array,
    chosen: Array,
    bounds: Array,
    limit: int,
    wire: Array,
    lengths: Array,
) -> None:
    """Write the ranks' blocks to `wire`, one after another, and their lengths to `lengths`.

    Node `nodes[n]` has the histogram `histograms[places[n]]`, and sends the features of
    `chosen[n]`, or of its only row. No gradient or hessian is greater in size than `limit`.
    """
    at = 0
    for rank in range(len(lengths)):
        start = at
        for n in range(len(nodes)):
            layout, wanted = _layout(nodes[n].count, limit), chosen[n % len(chosen)]
            for index in range(bounds[rank], bounds[rank + 1]):
                if wanted[index]:
                    feature = features[index]
                    bins = slice(feature.offset, feature.offset + feature.num_bins - 1)
                    at = _pack_bins(histograms[places[n]], bins, layout, wire, at)
        lengths[rank] = at - start


@kernel
def unpack(
    histograms: Array,
    places: Array,
    nodes: Array,
    features: Array,
    chosen: Array,
    first: int,
    stop: int,
    limit: int,
    block: Array,
) -> None:
    """The inverse of `pack`, for the block of the rank that has features `first` to `stop`."""
    at = 0
    for n in range(len(nodes)):
        node, histogram = nodes[n], histograms[places[n]]
        layout, wanted = _layout(node.count, limit), chosen[n % len(chosen)]
        for index in range(first, stop):
            if wanted[index]:
                feature = features[index]
                last = feature.offset + feature.num_bins - 1
                at = _unpack_bins(histogram, slice(feature.offset, last), layout, block, at)
                histogram[0, last], histogram[1, last] = node.grad, node.hess
                histogram[2, last] = node.count
