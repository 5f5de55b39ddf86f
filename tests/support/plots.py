"""Plotting a reply as `predict --plot` does."""

from framelane.client.outputs.images import plot_file
from framelane.common.output_files import OutputFiles
from framelane.drawing.timeline import draw_timeline


def plot_timeline(prediction, path):
    plot_file(path, OutputFiles()).write(draw_timeline(prediction))
