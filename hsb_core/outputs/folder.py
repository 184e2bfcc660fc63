"""A folder of results as a whole: what may be replaced in it, and its tables."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from hsb_core.errors import HsbError
from hsb_core.execution.files import RECORDS, new_draft, remove_drafts, write_text, writing
from hsb_core.outputs.identities import CocoIds, image_ids
from hsb_core.outputs.protocol import EARLIER, EDITED, Batch, Entry, Output, is_plain_name
from hsb_core.outputs.records import (
    Record,
    checksum,
    foreign_file_error,
    keep_if_edited,
    output_path,
    set_aside,
)


class ResultsFolder:
    """Change it only while holding its lock."""

    def __init__(self, path: Path) -> None:
        self.path, self._index = path, path / RECORDS / "batch.json"
        stored = {}
        with suppress(OSError, ValueError):
            stored = json.loads(self._index.read_bytes())
        self.images: dict[str, str] = stored.get("images", {})
        """Each stem's input as it was given, in the order of the tables."""
        self.folders: set[str] = {*filter(is_plain_name, stored.get("folders", []))}
        self.tables: set[str] = {*filter(is_plain_name, stored.get("tables", []))}
        self.model: str | None = stored.get("model")
        """The digest of the model whose rows the tables hold."""
        self.checksums: dict[str, int] = stored.get("checksums", {})

    def _save(self) -> None:
        lists = {"folders": sorted(self.folders), "tables": sorted(self.tables)}
        others = {"model": self.model, "images": self.images, "checksums": self.checksums}
        write_text(self._index, json.dumps(lists | others))

    def own_folders(self, outputs: Sequence[Output]) -> list[Path]:
        """The pictures in these are results, and not inputs."""
        names = {*self.folders, *(each.name for each in outputs if each.suffix), EDITED, EARLIER}
        return [self.path / name for name in names] if self._index.is_file() else []

    def claim(self, stems: dict[Path, str], outputs: Sequence[Output]) -> None:
        """Refuse to replace an input, or a file that is not ours."""
        inputs = {file.resolve() for file in stems}
        tables = {each.table for each in outputs if each.table}
        foreign = [self.path / name for name in sorted(tables - self.tables)]
        suffixes = {each.name: each.suffix for each in outputs if each.suffix}
        for stem in stems.values():
            ours = {*Record.read(self.path, stem).files(self.path, stem).values()}
            wanted = [output_path(self.path, name, stem, own) for name, own in suffixes.items()]
            for path in filter(Path.exists, [*wanted, *ours]):
                if path.resolve() in inputs:
                    raise HsbError(
                        f"{path}: is an input, and would be overwritten; choose another -o"
                    )
                foreign += [path] * (path not in ours)
        for path in filter(Path.exists, foreign):
            raise foreign_file_error(path)
        new = {stem: str(file) for file, stem in stems.items()}
        self.images = {stem: file for stem, file in self.images.items() if stem not in new} | new
        self.folders |= suffixes.keys()
        self._save()

    def remove_drafts(self) -> None:
        for place in (f"{RECORDS}/images", *self.folders):
            remove_drafts(self.path / place)

    def write_tables(
        self, outputs: Sequence[Output], model: str, classes: list[str], known_ids: CocoIds
    ) -> None:
        """Gather the rows of every image that the model of this digest has done here."""
        tabled = {each.table: each for each in outputs if each.table}
        outdated = self.tables if model != self.model else self.tables & tabled.keys()
        if not (tabled or outdated):
            return
        inputs, has_others = self._done_by(model)
        if has_others and not inputs:  # Every input failed, so the earlier tables are still right.
            return
        ids = dict(zip(inputs, image_ids([*inputs.values()], known_ids.images)))
        category_ids = known_ids.by_position(classes)

        def entries(output: Output) -> Iterator[Entry]:
            for stem, image_id in ids.items():
                record = Record.read(self.path, stem)
                if (rows := record.rows.get(output.name)) is not None:
                    height, width = record.shape
                    yield Entry(Path(self.images[stem]), stem, (height, width), image_id, rows)

        drafts = {}
        for name, output in tabled.items():
            with writing(self.path / name):
                drafts[name] = new_draft(self.path / RECORDS)
                with drafts[name].open("wb") as file:
                    output.gather(Batch(classes, category_ids, partial(entries, output)), file)
        for path in (self.path / name for name in sorted(outdated)):
            written = self.checksums.pop(path.name, None)
            keep_if_edited(path, written, self.path)
            # Without its checksum, nothing is known of the images that a table covers.
            if (has_others or written is None) and model != self.model and path.is_file():
                set_aside(path, self.path / EARLIER, "has another model's rows for other images")
            elif path.name not in drafts:
                path.unlink(missing_ok=True)
        self.tables, self.model = (self.tables - outdated) | drafts.keys(), model
        self._save()
        for name, draft in drafts.items():
            self.checksums[name] = checksum(draft)
            with writing(self.path / name):
                draft.replace(self.path / name)
        self._save()

    def _done_by(self, model: str) -> tuple[dict[str, str], bool]:
        """This model's inputs by their stems, and whether any image has another model's rows."""
        inputs, has_others = {}, False
        for stem in self.images:
            record = Record.read(self.path, stem)
            if record.origin and record.origin[0] == model:
                inputs[stem] = str(record.origin[2])
            else:
                has_others |= bool(record.rows)
        return inputs, has_others
