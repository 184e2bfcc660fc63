"""PASCAL VOC: class masks, or boxes in one XML file for each image."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from hsb_core.data.dataset import BACKGROUND, Dataset
from hsb_core.data.formats.drawn import Entry, ImageFinder, assemble, parsing, read_xml, stated_size
from hsb_core.data.formats.paired import label_colour, mask_dataset, pair_masks
from hsb_core.data.images import files_in
from hsb_core.data.legend import Legend
from hsb_core.data.locating import child, read_lines
from hsb_core.data.mask_files import Value
from hsb_core.data.masks import numbered_legend
from hsb_core.data.sample import IGNORE
from hsb_core.data.shapes import Shape, rectangle

_CLASSES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse "
    "motorbike person pottedplant sheep sofa train tvmonitor"
)


def read_voc_folder(root: Path, boxes: bool) -> Dataset | None:
    images = child(root, "JPEGImages")
    masks, annotations = child(root, "SegmentationClass"), child(root, "Annotations")
    if not images or not (masks or annotations):
        return None
    lists = child(root, "ImageSets") or root
    stated = _stated_legend(root)
    if masks and not (boxes and annotations):
        pairs = pair_masks(images, masks, every_image=False)
        legend = stated or _challenge_legend([*pairs.values()])
        return mask_dataset(
            root, "VOC", images, pairs, child(lists, "Segmentation") or root, legend
        )
    documents = {file: read_xml(file) for file in files_in(annotations or root, {".xml"})}
    classes = stated.classes if stated else []
    return read_voc_boxes(root, documents, ImageFinder(images), classes, child(lists, "Main"))


def _stated_legend(root: Path) -> Legend | None:
    """From CVAT's labelmap.txt, or the class_names.txt that LabelMe's converter writes."""
    if names := child(root, "class_names.txt"):
        return numbered_legend(
            [line.replace("_background_", BACKGROUND) for _, line in read_lines(names)]
        )
    if not (file := child(root, "labelmap.txt")):
        return None
    colours: dict[str, Value] = {}
    for number, line in read_lines(file):
        if not line.startswith("#"):
            with parsing(f"{file}, line {number}", "as `name:r,g,b::`"):
                name, colour = line.rsplit(":", 3)[:2]
                red, green, blue = (
                    map(int, colour.split(",")) if colour else label_colour(len(colours))
                )
                colours[name] = (red, green, blue)
    classes = sorted(colours, key=lambda name: name != BACKGROUND)
    labels: dict[Value, int] = {colour: classes.index(name) for name, colour in colours.items()}
    labels |= {index: classes.index(name) for index, name in enumerate(colours)}
    return Legend(classes, {IGNORE: IGNORE, label_colour(IGNORE): IGNORE, **labels})


def _challenge_legend(masks: list[Path]) -> Legend | None:
    """The challenge's own classes, if the files are named as its are, such as 2007_000032."""
    if not masks or not all(
        re.search(r"/20[01]\d_\d{6}\.png$|/VOC20\d\d/", m.absolute().as_posix()) for m in masks
    ):
        return None
    legend = numbered_legend(_CLASSES.split())
    return Legend(
        legend.classes, legend.labels | {label_colour(n): n for n in (*range(21), IGNORE)}
    )


def is_voc(document: object) -> bool:
    return isinstance(document, Element) and document.tag == "annotation"


def read_voc_boxes(
    source: Path,
    documents: dict[Path, Element],
    finder: ImageFinder,
    classes: list[str] | None = None,
    lists: Path | None = None,
) -> Dataset:
    entries = []
    for file, root in documents.items():
        with parsing(file, "VOC"):
            own = file.with_suffix("").as_posix()
            # People rename images and their XML together, and the name inside goes stale.
            image = finder.index.find(
                own if finder.index.matches(own) else root.findtext("filename") or own, str(file)
            )
            size = stated_size(root.findtext("size/height"), root.findtext("size/width"))
            entries.append(
                Entry(file, image, [_box(each) for each in root.iterfind("object")], size)
            )
    return assemble(source, "VOC", entries, classes or [], lists)


def _box(element: Element) -> Shape:
    def text(path: str) -> str:
        if not (found := (element.findtext(path) or "").strip()):
            raise KeyError(path)
        return found

    corners = [float(text(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")]
    difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    return Shape(text("name"), "box", [[rectangle(corners)]], crowd=difficult)
