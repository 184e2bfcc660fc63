"""Images, annotations and data sets, as people really keep them."""

from hsb_core.data.dataset import Dataset
from hsb_core.data.opening import DatasetSource, open_dataset
from hsb_core.data.sample import IGNORE, Sample

__all__ = ["IGNORE", "Dataset", "DatasetSource", "Sample", "open_dataset"]
