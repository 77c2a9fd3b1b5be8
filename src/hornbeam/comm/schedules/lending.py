"""Running a schedule without first copying the input into WORK.

Some calls may read the caller's array for as long as they last. Their schedule is the usual one,
except that whatever is read from WORK before being written there is read from INPUT.
"""

from hornbeam.comm.schedules.steps import (
    INPUT,
    WORK,
    Combine,
    Copy,
    Offsets,
    Region,
    Schedule,
    Step,
    Transfer,
)


class _PartlyWritten(Exception):
    pass


def with_lent_input(schedule: Schedule, offsets: Offsets, result: Region) -> Schedule | None:
    """None if a region would lie partly in each buffer, or some of `result` would stay in INPUT."""
    cuts = {offset: index for index, offset in enumerate(sorted(set(offsets)))}
    is_written = bytearray(len(cuts) - 1)

    def blocks(region: Region) -> slice:
        return slice(cuts[region.start], cuts[region.stop])

    def read(region: Region) -> Region:
        if region.buffer != WORK or 0 not in is_written[blocks(region)]:
            return region
        if 1 in is_written[blocks(region)]:
            raise _PartlyWritten
        return region._replace(buffer=INPUT)

    def write(region: Region) -> Region:
        if region.buffer == WORK:
            is_written[blocks(region)] = b"\1" * (cuts[region.stop] - cuts[region.start])
        return region

    def rewrite(action: Combine | Copy) -> Combine | Copy:
        if isinstance(action, Copy):
            return Copy(read(action.source), write(action.out))
        return Combine(read(action.left), read(action.right), write(action.out))

    try:
        steps = [
            Step(
                [Transfer(peer, read(region)) for peer, region in sends],
                [Transfer(peer, write(region)) for peer, region in receives],
                [rewrite(action) for action in actions],
            )
            for sends, receives, actions in schedule.steps
        ]
        return schedule._replace(steps=steps) if read(result) == result else None
    except _PartlyWritten:
        return None
