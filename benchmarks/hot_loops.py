"""Each kernel beside its peers, with equal threads, on 500 x 375 photos."""

from functools import partial

import cv2
import lightgbm
import numpy as np
from measuring import DATA, PHOTOS, heading, race, versus
from skimage import segmentation

import hsb_core
from hsb_core.data.images import read_image
from hsb_core.execution.workers import workers
from hsb_core.features.cache import FeatureCache
from hsb_core.features.scene import describe_scene
from hsb_core.learning.boosting.binning import fit_edges, to_codes
from hsb_core.learning.boosting.booster import Rows, fit_booster
from hsb_core.toolkit import Boost, as_image, luminance, resize
from hsb_plugins.descriptors.gabor import FREQUENCY, SIGMA

THESIS = [(0.5, 500, 50), (0.75, 500, 200), (0.75, 500, 500)]


def each_photo(photos, *works):
    """Mean seconds a photo, for each work."""
    return np.mean([race(*(partial(work, photo) for work in works)) for photo in photos], axis=0)


def same_partition(first, second):
    pairs = len(np.unique(first.astype(np.int64) << 32 | second))
    return pairs == len(np.unique(first)) == len(np.unique(second))


def felzenszwalb(photos):
    ours = [
        hsb_core.component("segmenter", "felzenszwalb", sigma=s, k=k, min_size=m)
        for s, k, m in THESIS
    ]
    opencv = [cv2.ximgproc.segmentation.createGraphSegmentation(*level) for level in THESIS]

    def skimage(photo, count):
        return [segmentation.felzenszwalb(photo, k, s, m) for s, k, m in THESIS[:count]]

    for count, what in ((1, "Felzenszwalb, one level"), (3, "Felzenszwalb, three levels")):
        own, *peers = each_photo(
            photos,
            partial(ours[0].segment_levels, ours[:count]),
            partial(skimage, count=count),
            lambda photo, n=count: [each.processImage(photo) for each in opencv[:n]],
        )
        for name, peer in zip(("scikit-image", "OpenCV"), peers):
            versus(what, own, name, peer)
    pairs = (zip(ours[0].segment_levels(ours, photo), skimage(photo, 3)) for photo in photos)
    same = [same_partition(*pair) for levels in pairs for pair in levels]
    return f"Felzenszwalb: {sum(same)} of {len(same)} partitions equal scikit-image's."


def slic(photos):
    def skimage(photo):
        return segmentation.slic(photo, round(photo[..., 0].size / 16**2), 10)

    def opencv(photo):
        lab = cv2.cvtColor(photo, cv2.COLOR_RGB2Lab)
        search = cv2.ximgproc.createSuperpixelSLIC(lab, cv2.ximgproc.SLIC, 16)
        search.iterate(10)
        search.enforceLabelConnectivity(50)
        return search.getLabels()

    ours = hsb_core.component("segmenter", "slic")
    own, *peers = each_photo(photos, ours.segment, skimage, opencv)
    for name, peer in zip(("scikit-image", "OpenCV"), peers):
        versus("SLIC", own, name, peer)


def gabor(photos):
    bank = hsb_core.component("descriptor", "gabor")
    kernels = []
    for scale in 2 ** np.arange(4):
        radius = int(2.5 * SIGMA * scale + 0.5)
        y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
        envelope = np.exp(-(x * x + y * y) / (2 * (SIGMA * scale) ** 2))
        for angle in np.arange(6) * np.pi / 6:
            wave = np.exp(2j * np.pi * FREQUENCY / scale * (x * np.cos(angle) + y * np.sin(angle)))
            kernel = envelope * (wave - np.average(wave, weights=envelope)) / envelope.sum()
            kernels.append(np.float32([kernel.real, kernel.imag]))

    def direct(plane):
        return [
            cv2.magnitude(
                *(cv2.filter2D(plane, -1, k, borderType=cv2.BORDER_REFLECT) for k in pair)
            )
            for pair in kernels
        ]

    planes = [luminance(photo) for photo in photos]
    own, peer = each_photo(planes, bank.energies, direct)
    versus("Gabor bank", own, "cv2.filter2D", peer)
    least = min(
        np.corrcoef(resize(ours, plane.shape).ravel(), theirs.ravel())[0, 1]
        for plane in planes
        for ours, theirs in zip(
            (e for octave in bank.energies(plane) for e in octave), direct(plane)
        )
    )
    return f"Gabor: the least correlation of any energy map with direct convolution is {least:.3f}."


def stumps():
    dataset = hsb_core.open_dataset(DATA / "msrc", ["cow"])
    model = hsb_core.train(
        "thesis", dataset, overrides={"stages.segments.boost.rounds": 1, "hierarchy": None}
    )
    features, cow = [], []
    for sample in dataset.training():
        image, labels = sample.read()
        views = FeatureCache(as_image(image), model.states)
        scene = describe_scene(model.recipe, views)
        features.append(np.hstack([*scene.features.values()]))
        cow.append(scene.levels.counts(labels, 2)[:, 1] >= 0.75 * scene.levels.areas)
    table, truth = np.vstack(features)[:34_000], np.concatenate(cow)[:34_000]
    settings = Boost(method="ada", learner="stump", rounds=200)

    def ours():
        codes, weights = to_codes(table, fit_edges(table)), np.ones(len(table), np.float32)
        fit_booster(
            settings, Rows(codes, np.float32([~truth, truth]), weights), np.random.default_rng(0)
        )

    for threads in (1, 2):
        options = {"objective": "binary", "num_leaves": 2, "num_threads": threads, "verbose": -1}
        with workers(threads):
            own, peer = race(
                ours,
                lambda given=options: lightgbm.train(given, lightgbm.Dataset(table, truth), 200),
            )
        what = (
            f"200 stumps on {len(table):,} x {table.shape[1]}, {threads} "
            f"thread{'s' * (threads > 1)}"
        )
        versus(what, own, "LightGBM", peer)


def main():
    photos = [read_image(path) for path in sorted(PHOTOS.iterdir())]
    photos = [photo for photo in photos if photo.shape == (375, 500, 3)][:8]
    cv2.setNumThreads(1)
    heading("Kernel", "hsb", "Peer", "Peer's time", "Ratio")
    with workers(1):
        notes = [felzenszwalb(photos), gabor(photos)]
        slic(photos)
    stumps()
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
