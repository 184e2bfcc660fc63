"""What a source must keep to, as far as that shows without a file of its kind."""

from pathlib import Path
from tempfile import TemporaryDirectory

from hsb_core.data.lazy.sources import claim_on, stored_in
from hsb_core.errors import DataError, HsbError
from hsb_core.plugins.parts import Part

_NO_IMAGE = b"Taken on Monday."


def source_faults(part: Part) -> list[str]:
    """Each fault says what to fix."""
    suffixes = part.instance.suffixes
    if not (isinstance(suffixes, tuple | list) and suffixes) or not all(
        isinstance(suffix, str) and suffix.startswith(".") for suffix in suffixes
    ):
        return [f'has the suffixes {suffixes!r:.60}; give a tuple such as (".czi",)']
    for suffix in suffixes:
        if (claim := claim_on(Path(f"a{suffix}"))) and claim[1] != part.name:
            return [f"will not be given {suffix} files, which source '{claim[1]}' reads"]
    with TemporaryDirectory() as folder:
        path = Path(folder, f"a{suffixes[0]}")
        path.write_bytes(_NO_IMAGE)
        try:
            stored_in(part, path)
        except DataError:
            is_same = path.is_file() and path.read_bytes() == _NO_IMAGE
            return [] if is_same else ["changes the file that it is given; only read it"]
        except HsbError as problem:
            return [str(problem)]
    return ["takes a line of text for an image; raise an error for a file that it cannot read"]
