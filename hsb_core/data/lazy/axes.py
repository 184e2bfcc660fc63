"""Which axis of an array is which: as the user says, as the file says, or as is plain."""

from hsb_core.errors import DataError

ORDER = "TZYXC"
UNNAMED = "Q"
HOW_TO_STATE = "with `--axes`, `axes:` in dataset.yaml, or `axes=` in Python"


def checked_axes(given: object) -> str:
    """As a user writes them, such as "zyx"."""
    axes = str(given).strip().upper().replace("S", "C")
    if not {*"YX"} <= {*axes} <= {*ORDER} or len({*axes}) < len(axes):
        raise DataError(
            f"{given!r:.40} does not name axes. Give a letter for each, in the order in which "
            "they are stored, such as ZYX or TZCYX: T is time, Z depth, C channels, Y rows and X "
            "columns"
        )
    return axes


def meant_for(own: str, stated: str | None) -> str | None:
    """The stated axes, unless they are those of stacks and this is a plain image among them."""
    is_plain = own in ("YX", "YXC") and stated and not checked_axes(stated).startswith("YX")
    return None if is_plain and {*"TZ"} & {*checked_axes(stated)} else stated


def settled_axes(name: str, shape: tuple[int, ...], own: str, stated: str | None) -> str:
    """A letter for each axis. Only an axis of length 1 may be left unnamed."""
    if stated:
        return _as_stated(name, shape, own, checked_axes(stated))
    unnamed = [at for at, axis in enumerate(own) if axis == UNNAMED and shape[at] > 1]
    named = [axis for axis, size in zip(own, shape) if axis != UNNAMED and size > 1]
    # One run of pages is a Z stack, as it is in ImageJ.
    if len(unnamed) == 1 and "Z" not in own:
        return f"{own[: unnamed[0]]}Z{own[unnamed[0] + 1 :]}"
    if unnamed or len({*named}) < len(named) or not {*"YX"} <= {*own}:
        raise unclear_axes(name, shape, "TZCYX"[-len(shape) :])
    return "".join(a if own.count(a) == 1 or size > 1 else UNNAMED for a, size in zip(own, shape))


def _as_stated(name: str, shape: tuple[int, ...], own: str, stated: str) -> str:
    if len(stated) == len(shape):
        return stated
    # Nobody need name an axis of length 1, or the colours of an RGB file.
    for skipped in ("", "C"):
        kept = [size > 1 and axis != skipped for axis, size in zip(own, shape)]
        if sum(kept) == len(stated) and not (skipped and skipped in stated):
            letters = iter(stated)
            others = (axis if size > 1 else UNNAMED for axis, size in zip(own, shape))
            return "".join(next(letters) if k else other for k, other in zip(kept, others))
    raise DataError(f"{name}: has the shape {shape}, which does not fit the axes {stated}")


def unclear_axes(name: str, shape: tuple[int, ...], example: str) -> DataError:
    return DataError(
        f"{name}: has the shape {shape}, and does not say which axes are depth (Z), time (T) or "
        f"channels (C). State them, such as {example}, {HOW_TO_STATE}"
    )
