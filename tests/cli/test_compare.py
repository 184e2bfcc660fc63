import csv
import json
from dataclasses import dataclass, fields, replace

import pytest

import hsb_core

QUICK = {
    "stages.segments.boost.rounds": 10,
    "levels.*.k": 30,
    "levels.*.min_size": 20,
    "levels.2.min_size": 100,
}


def test_segmenters_are_matched_scored_and_may_fail_alone(hsb, discs, tmp_path):
    settings = [part for key, value in QUICK.items() for part in ("--set", f"{key}={value}")]
    status, printed, _ = hsb(
        "compare",
        "thesis",
        discs,
        "--segmenters",
        "grid,felzenszwalb,slick,watershed",
        "-o",
        tmp_path,
        *settings,
    )
    assert (status, "Did you mean 'slic'" in printed) == (1, True)
    grid, own, failed, watershed = json.loads((tmp_path / "comparison.json").read_text())[
        "variants"
    ]
    assert "error" in failed
    for row in (grid, watershed):
        assert row["segments_by_level"] == pytest.approx(own["segments_by_level"], rel=0.35)
    assert grid["iou_low"] <= grid["iou"] <= grid["iou_high"]
    assert (
        grid["iou_difference_high"] < 0 == max(own["iou_difference"], watershed["iou_difference"])
    )
    assert grid["compactness"] > 0.7 > own["compactness"]
    rows = list(csv.DictReader((tmp_path / "comparison.csv").read_text().splitlines()))
    assert [row["variant"] for row in rows] == ["grid", "felzenszwalb", "slick", "watershed"]
    assert float(rows[0]["boundary_recall"]) == grid["boundary_recall"]
    assert "Undersegmentation" in (tmp_path / "report.html").read_text("utf-8")


def test_variants_share_work_and_score_as_they_would_alone(discs):
    calls = []

    @dataclass(frozen=True)
    class Counted:
        def describe(self, image, levels):
            calls.append(1)
            return levels.areas[:, None]

    overrides = QUICK | {"descriptors.counted": Counted}
    rows = hsb_core.compare(
        "thesis", discs, vary={"stages.segments.boost.rounds": "1,9"}, overrides=overrides
    )
    assert len(calls) == 9 + 2 * 3
    alone = hsb_core.train(
        "thesis", discs, overrides=overrides | {"stages.segments.boost.rounds": 9}
    )
    assert rows[1]["pixel_auc"] == hsb_core.evaluate(alone, discs)["pixel_auc"]


def test_folds_score_every_training_image_once(discs, tmp_path):
    rows = hsb_core.compare(
        ["thesis", "thesis-grid"],
        discs,
        tmp_path,
        folds=3,
        overrides={"stages.segments.boost.rounds": 10},
    )
    assert rows[0]["iou"] > rows[1]["iou"]
    assert [(row["basis"], row["images"]) for row in rows] == [("cross-validation", 9)] * 2
    assert "3-fold cross-validation on the training images: 9 images" in (
        tmp_path / "report.html"
    ).read_text("utf-8")


def test_without_training_measures_follow_the_segment_count(discs, tmp_path):
    rows = hsb_core.compare("thesis", discs, tmp_path, segmenters=["grid", "slic"], train=False)
    grids = [row for row in rows if row["family"] == "grid"]
    assert [row["segments"] for row in grids[:4]] == pytest.approx([25, 50, 100, 200], rel=0.25)
    assert grids[0]["achievable_accuracy"] < grids[-1]["achievable_accuracy"]
    assert (tmp_path / "report.html").read_text("utf-8").count("<polyline") == 10


def test_a_val_list_is_scored_where_there_is_no_test_list(own_discs):
    (own_discs / "test.txt").rename(own_discs / "val.txt")
    (own_discs / "train.txt").write_text("\n".join(f"s{n:02}" for n in range(3, 12)))
    quick = {"stages.segments.boost.rounds": 5}
    rows = [
        hsb_core.compare("thesis", own_discs, split=split, overrides=quick)[0]["pixel_auc"]
        for split in ("val", "test")
    ]
    assert rows[0] == rows[1]


def test_each_classifier_takes_every_stage_and_keeps_the_recipes_parameters(hsb, discs, tmp_path):
    options = ["--classifiers", "kernel,boost,mlp", "--set", "pixels.boost.rounds=7"]
    assert hsb("compare", "default", discs, "-o", tmp_path, *options)[0] == 0
    rows = json.loads((tmp_path / "comparison.json").read_text())["variants"]
    assert [row["variant"] for row in rows] == ["kernel", "boost", "mlp"]
    for row in rows:
        recipe = hsb_core.load_recipe(row["recipe"])
        assert {part.name for part in recipe.classifier_paths().values()} == {row["variant"]}
        assert row["iou"] > 0.8
    assert rows[1]["recipe"]["pixels"]["boost"]["rounds"] == 7


def test_none_is_the_baseline_for_an_entry_that_the_recipe_lacks(hsb, discs, tmp_path):
    @dataclass(frozen=True)
    class Mine:
        def describe(self, image, levels):
            return levels.areas[:, None]

    hsb_core.register("descriptor", "mine", Mine)
    options = ["--vary", "descriptors.mine=none,mine", "--set", "stages.segments.boost.rounds=5"]
    assert hsb("compare", "thesis", discs, "-o", tmp_path, *options)[0] == 0
    rows = json.loads((tmp_path / "comparison.json").read_text())["variants"]
    assert ["mine" in row["recipe"]["descriptors"] for row in rows] == [False, True]


def test_an_earlier_comparison_is_replaced_whole_or_not_at_all(discs, tmp_path, monkeypatch):
    def compare(*rounds):
        vary = {"stages.segments.boost.rounds": rounds}
        hsb_core.compare("thesis", discs, tmp_path, vary=vary, overrides=QUICK)

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file()}

    compare(1, 2)
    before = contents()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("hsb_core.comparison.running.comparison_report", lambda _: 1 / 0)
        compare(3)
    assert contents() == before
    compare(3)
    assert [path.name for path in tmp_path.glob("variants/*")] == ["1.html"]


def test_masks_without_segments_are_scored_reported_and_compared(
    thesis_model, discs, tmp_path, monkeypatch
):
    whole = hsb_core.load(thesis_model)

    class PixelsAlone(type(whole)):
        def find(self, image, name, **options):
            return replace(whole.find(image, name, **options), segments=None)

    learned = {each.name: getattr(whole, each.name) for each in fields(whole)}
    model = PixelsAlone(**learned | {"recipe": whole.recipe.model_copy(update={"levels": []})})
    figures = hsb_core.evaluate(model, discs, out=tmp_path)
    assert (figures["levels"], figures["iou"]) == ([], hsb_core.evaluate(whole, discs)["iou"])
    monkeypatch.setattr("hsb_core.api.train", lambda *_: model)
    (row,) = hsb_core.compare("thesis", discs, tmp_path)
    assert (row["iou"], "segments" in row) == (figures["iou"], False)
