"""A run: find the inputs, guard and record the outputs, and give an operation to workers."""

from preshape.run.calls import command
from preshape.run.formats import Formats
from preshape.run.options import Destination, Inputs, Path, RunOptions, refuse_unused
from preshape.run.results import Report, Result
from preshape.run.run import Run
from preshape.run.task import Job, Operation, Task

__all__ = [
    "Destination",
    "Formats",
    "Inputs",
    "Job",
    "Operation",
    "Path",
    "Report",
    "Result",
    "Run",
    "RunOptions",
    "Task",
    "command",
    "refuse_unused",
]
