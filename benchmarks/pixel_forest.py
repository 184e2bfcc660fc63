"""The peer: scikit-image's trainable segmentation, which is the method of ilastik and Weka.

python pixel_forest.py train DATASET MODEL
python pixel_forest.py predict MODEL OUT IMAGE...
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

PIXELS = 100_000


def features(image):
    described = multiscale_basic_features(image, sigma_min=1, sigma_max=16, channel_axis=-1)
    return described.reshape(-1, described.shape[2])


def train(samples):
    """Its features already use every core, so images go one after another."""
    random, rows, targets = np.random.default_rng(0), [], []
    for sample in samples:
        image, labels = sample.read()
        labelled = np.flatnonzero(labels.ravel() != 255)
        chosen = random.permutation(labelled)[: PIXELS // len(samples)]
        rows.append(features(image)[chosen])
        targets.append(labels.ravel()[chosen])
    forest = RandomForestClassifier(50, min_samples_leaf=3, n_jobs=2, random_state=0)
    return forest.fit(np.vstack(rows), np.concatenate(targets))


def predict(forest, image):
    return forest.predict(features(image)).reshape(image.shape[:2]).astype(np.uint8)


def main(command, *paths):
    if command == "train":
        from hsb_core import open_dataset

        Path(paths[1]).write_bytes(pickle.dumps(train(open_dataset(paths[0]).training())))
        return
    forest, out = pickle.loads(Path(paths[0]).read_bytes()), Path(paths[1])
    out.mkdir(exist_ok=True)
    mode = "L" if forest.n_features_in_ == features(np.zeros((8, 8, 1))).shape[1] else "RGB"
    for path in map(Path, paths[2:]):
        labels = predict(forest, np.atleast_3d(Image.open(path).convert(mode)))
        Image.fromarray(labels).save(out / f"{path.stem}.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
