"""Which images a batch holds, and the name that each one's outputs take."""

import hashlib
import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePath

from hsb_core.data.images import UNREAD_SUFFIXES, files_in, is_image_folder, stem_of
from hsb_core.errors import HsbError

_MAX_STEM_BYTES = 200


def as_people_count(path: Path) -> str:
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), path.as_posix())


def gather_images(paths: Iterable[Path], skipped: Iterable[Path] = ()) -> list[Path]:
    """Files as given, and the images in folders, but for those in `skipped`; each file once."""
    left_out, resolved = {folder.resolve() for folder in skipped}, cache(Path.resolve)
    found: dict[Path, Path] = {}
    for path in paths:
        if path.is_dir() and not is_image_folder(path):
            if unread := files_in(path, UNREAD_SUFFIXES):
                logging.getLogger("hsb").warning(
                    "Left out: images of a kind that hsb does not read (%d, such as %s)",
                    *(len(unread), unread[0]),
                )
            named_itself, labels = path.resolve() in left_out, _label_folders(path)
            inside = [
                f
                for f in sorted(files_in(path), key=as_people_count)
                if (named_itself or resolved(f.parent) not in left_out)
                and not any(map(f.is_relative_to, labels))
            ]
        else:
            inside = [path]
        for file in inside:
            found.setdefault(resolved(file.parent) / file.name, file)
    if not any(file.exists() for file in found):
        raise HsbError(f"{', '.join(map(str, paths))}: no images there")
    return [*found.values()]


def _label_folders(root: Path) -> list[Path]:
    """A data set's masks are no images to predict."""
    if not ((root / "images").is_dir() and (root / "masks").is_dir()):
        return []
    logging.getLogger("hsb").info("%s is a data set, so its masks are passed over.", root)
    return [root / "masks", root / "instances"]


def telling_folders(files: Sequence[PurePath]) -> list[list[str]]:
    """Each file's folders below the one that all share, or its own folder if that is the one.

    Files on two drives share none, and so begin with their drives' letters.
    """
    folders = {file.parent.parts for file in files}
    shared = len([*takewhile(lambda names: len({*names}) == 1, zip(*folders))])
    shared -= len(folders) == 1
    plain = ((re.sub(r"[:\\/]", "", part) for part in f.parent.parts[shared:]) for f in files)
    return [[*filter(None, parts)] for parts in plain]


def output_stems(files: list[Path], owner: Callable[[str], str | None]) -> list[str]:
    """Each file's stem. Namesakes gain their folders, their extension, or else a digest.

    `owner` gives the input that an earlier batch wrote under a name.
    """

    def folded(name: str) -> str:  # As a file system that ignores case would see it.
        return unicodedata.normalize("NFC", name).casefold()

    @cache
    def is_taken(name: str, file: Path) -> bool:
        earlier = owner(name)
        return earlier is not None and earlier != str(file.resolve())

    def clashing(names: list[str]) -> list[bool]:
        uses = Counter(map(folded, names))
        return [uses[folded(name)] > 1 or is_taken(name, file) for name, file in zip(names, files)]

    whole = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100  (links keep their names)
    folders = dict(zip(whole, telling_folders(whole)))
    stems = [stem_of(file) for file in files]
    renamings = (
        lambda file, _: "__".join([*folders[file], stem_of(file)]),
        lambda file, stem: f"{stem}_{file.name.removeprefix(stem_of(file))[1:]}",
    )
    for rename in renamings:
        stems = [
            rename(f, stem) if clash else stem
            for f, stem, clash in zip(whole, stems, clashing(stems))
        ]
    return [
        f"{stem_of(file)[:40]}_{hashlib.sha256(os.fsencode(file)).hexdigest()[:12]}"
        if clash or len(os.fsencode(stem)) > _MAX_STEM_BYTES
        else stem
        for file, stem, clash in zip(whole, stems, clashing(stems))
    ]
