from hsb_core import hookimpl
from hsb_sampler.classifiers import LightGbm, ScikitLearn
from hsb_sampler.components import BinaryPatterns, FamilyVote, Fern, Median, Quadtree


@hookimpl
def hsb_preprocessors() -> dict[str, type]:
    return {"median": Median}


@hookimpl
def hsb_segmenters() -> dict[str, type]:
    return {"quadtree": Quadtree}


@hookimpl
def hsb_descriptors() -> dict[str, type]:
    return {"binary-patterns": BinaryPatterns}


@hookimpl
def hsb_classifiers() -> dict[str, type]:
    return {"lightgbm": LightGbm, "scikit-learn": ScikitLearn}


@hookimpl
def hsb_weak_learners() -> dict[str, type]:
    return {"fern": Fern}


@hookimpl
def hsb_hierarchies() -> dict[str, type]:
    return {"family-vote": FamilyVote}
