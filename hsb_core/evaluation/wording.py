"""Phrases for the sentences that come with figures."""


def images(count: int) -> str:
    return f"{count:,} image{'s' * (count != 1)}"


def listing(names: list[str]) -> str:
    """
    >>> listing(["soil", "crop", "weed"])
    'soil, crop and weed'
    """
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def averaging(what: str, names: list[str]) -> list[str]:
    """A sentence that says which classes a figure covers, if it covers any."""
    how = "for the class" if len(names) == 1 else "the mean over the classes"
    return [f"{what} is {how} {listing(names)}."] if names else []
