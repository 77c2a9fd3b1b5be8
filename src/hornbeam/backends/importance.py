"""GOSS's cut-off among a few rows that are all in this process."""

import numpy as np

from hornbeam.backends.protocol import IMPORTANCE_DIGIT_BITS
from hornbeam.runtime.kernel import Array, kernel


@kernel
def importance_at(importance: Array, top: int) -> int:
    """The greatest that `top` rows reach, or 0. Its bits are found one by one, in vector loops."""
    found = 0
    for bit in range(2 * IMPORTANCE_DIGIT_BITS - 1, -1, -1):
        tried, reaching = np.int32(found | 1 << bit), np.int32(0)
        for i in range(len(importance)):
            reaching = np.int32(reaching + (importance[i] >= tried))
        found |= 1 << bit if reaching >= top else 0
    return found
