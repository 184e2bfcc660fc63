"""All of the engine that an annotation format may use. The built-in formats use nothing else."""

from hsb_core.data.assembly import Entry, drawn_dataset, mask_dataset, stated_colour, stated_size
from hsb_core.data.dataset import Dataset
from hsb_core.data.decoding import opened
from hsb_core.data.images import SUFFIXES, files_in
from hsb_core.data.legend import Legend
from hsb_core.data.locating import NameIndex, child, name_in, read_lines, read_list, split_name
from hsb_core.data.mask_files import Colour, Value
from hsb_core.data.masks import listed_legend
from hsb_core.data.sample import BACKGROUND, FOREGROUND, IGNORE
from hsb_core.data.shapes import Shape, class_name, decode_runs, ellipse, points, rectangle, rotated
from hsb_core.data.source import Format, Source, normal_path, parsing, read_document
from hsb_core.errors import DataError
from hsb_core.yamltext import read_yaml

__all__ = [
    "BACKGROUND",
    "FOREGROUND",
    "IGNORE",
    "SUFFIXES",
    "Colour",
    "DataError",
    "Dataset",
    "Entry",
    "Format",
    "Legend",
    "NameIndex",
    "Shape",
    "Source",
    "Value",
    "child",
    "class_name",
    "decode_runs",
    "drawn_dataset",
    "ellipse",
    "files_in",
    "listed_legend",
    "mask_dataset",
    "name_in",
    "normal_path",
    "opened",
    "parsing",
    "points",
    "read_document",
    "read_lines",
    "read_list",
    "read_yaml",
    "rectangle",
    "rotated",
    "split_name",
    "stated_colour",
    "stated_size",
]
