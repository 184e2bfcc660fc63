from hsb_core.toolkit import hookimpl
from hsb_plugins.descriptors.colour import ColourHistogram
from hsb_plugins.descriptors.contrast import Contrast
from hsb_plugins.descriptors.deep import Deep
from hsb_plugins.descriptors.filters import Filters
from hsb_plugins.descriptors.gabor import GaborHistogram
from hsb_plugins.descriptors.gradients import Gradients
from hsb_plugins.descriptors.lines import Lines
from hsb_plugins.descriptors.scale_space import ScaleSpace
from hsb_plugins.descriptors.shape import Position, Shape
from hsb_plugins.descriptors.standout import Standout
from hsb_plugins.descriptors.surroundings import Surroundings
from hsb_plugins.descriptors.survey import Steerable, SurveyMoments, Wavelets
from hsb_plugins.descriptors.words import Words


@hookimpl
def hsb_descriptors() -> dict[str, type]:
    return {
        "colour": ColourHistogram,
        "contrast": Contrast,
        "deep": Deep,
        "filters": Filters,
        "gabor": GaborHistogram,
        "gradients": Gradients,
        "lines": Lines,
        "position": Position,
        "scale-space": ScaleSpace,
        "shape": Shape,
        "standout": Standout,
        "steerable": Steerable,
        "survey-moments": SurveyMoments,
        "wavelets": Wavelets,
        "surroundings": Surroundings,
        "words": Words,
    }
