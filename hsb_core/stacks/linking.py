"""Links the sections that were found in each plane into 3-D objects."""

import numpy as np

from hsb_core.arrays import Array
from hsb_core.objects.seams import joined

_LEAST_OVERLAP = 0.25  # Of the smaller section.
_WAIST = 0.6  # Of the area of the lesser of the widest sections above and below it.
_FRAGMENT = 0.25  # Of the volume of what it lies against.


def linked(labels: Array, areas: Array, overlaps: Array, may_touch: bool) -> Array:
    """For each section, the lowest number among those of its object.

    `overlaps` is pairs x 3: a section, one in the next plane, and the area that they share. The
    numbers rise from plane to plane. Unless objects `may_touch`, all that overlaps is one.
    """
    overlaps = overlaps[labels[overlaps[:, 0]] == labels[overlaps[:, 1]]]
    if not may_touch or not len(overlaps):
        return joined(labels, overlaps[:, :2])
    pairs, at = np.unique(overlaps[:, :2], axis=0, return_inverse=True)
    shared = np.bincount(at, overlaps[:, 2])
    # Two touching objects that one plane failed to tell apart must not become one throughout.
    likeness = shared / (areas[pairs].sum(1) - shared)
    is_mutual = _is_best(pairs[:, 0], likeness) & _is_best(pairs[:, 1], likeness)
    is_close = shared > _LEAST_OVERLAP * areas[pairs].min(1)
    links = _without_waists(pairs[is_mutual & is_close], areas)
    loose = pairs[is_close & ~is_mutual]
    links = np.vstack([links, _bridges(loose, links, joined(labels, links))])
    chains = joined(labels, links)
    volumes, ends = np.bincount(chains, areas, len(areas)), chains[pairs]
    order = volumes[ends].argsort(1, kind="stable")
    small, large = np.take_along_axis(ends, order, 1).T
    is_flat = np.bincount(chains, minlength=len(areas))[small] == 1
    is_fragment = (
        (small != large) & is_close & (is_flat | (volumes[small] < _FRAGMENT * volumes[large]))
    )
    adopted = pairs[is_fragment][_is_best(small[is_fragment], shared[is_fragment])]
    return joined(labels, np.vstack([links, adopted]))


def _is_best(owners: Array, scores: Array) -> Array:
    """True for each owner's one highest score."""
    order = np.lexsort((-scores, owners))
    is_best = np.zeros(len(owners), bool)
    is_best[order[np.unique(owners[order], return_index=True)[1]]] = True
    return is_best


def _bridges(loose: Array, links: Array, chains: Array) -> Array:
    """A chain that runs into another, and one that next comes out of that, are one object."""
    ends = loose[~np.isin(loose[:, 0], links[:, 0])].tolist()
    starts = loose[~np.isin(loose[:, 1], links[:, 1])].tolist()
    events = [(host, False, own) for own, host in ends] + [
        (host, True, own) for host, own in starts
    ]
    waiting, bridges = dict[int, int](), []
    for host, comes_out, own in sorted(events):
        if not comes_out:
            waiting[chains[host]] = own
        elif chains[host] in waiting:
            bridges.append((waiting.pop(chains[host]), own))
    return np.array(bridges, np.int64).reshape(-1, 2)


def _without_waists(links: Array, areas: Array) -> Array:
    """Objects that lie one on top of another make a chain of sections that narrows between them."""
    below = dict(links.tolist())
    for section in sorted(below.keys() - {*below.values()}):
        chain = [section]
        while chain[-1] in below:
            chain.append(below[chain[-1]])
        pending = [np.array(chain)]
        while pending:
            own = areas[part := pending.pop()]
            widest = np.minimum(np.maximum.accumulate(own), np.maximum.accumulate(own[::-1])[::-1])
            at = int((own / widest).argmin())
            if own[at] < _WAIST * widest[at]:
                del below[int(part[at])]
                pending += [part[: at + 1], part[at + 1 :]]
    return np.array([*below.items()], np.int64).reshape(-1, 2)
