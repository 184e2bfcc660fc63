"""All of the engine that an output may use. The built-in outputs use nothing else."""

from hsb_core.outputs.findings import Found, Row
from hsb_core.outputs.protocol import Batch, Entry, FileOutput, Result, Section, TableOutput

__all__ = ["Batch", "Entry", "FileOutput", "Found", "Result", "Row", "Section", "TableOutput"]
