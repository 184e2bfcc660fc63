import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml

import hsb_core
from hsb_core.errors import RecipeError
from hsb_core.recipes.loading import builtin_recipes

SCHEMA = Path(__file__).parents[1] / "docs" / "recipe.schema.json"


@pytest.mark.parametrize("name", builtin_recipes())
def test_a_shown_recipe_loads_as_itself_and_meets_the_schema(name, hsb, tmp_path):
    shown = hsb("recipes", "show", name)[1]
    (tmp_path / "r.yaml").write_bytes(shown.replace("\n", "\r\n").encode("utf-8-sig"))
    assert hsb_core.load_recipe(tmp_path / "r.yaml") == hsb_core.load_recipe(name)
    for text in (shown, builtin_recipes()[name].read_text()):
        jsonschema.validate(yaml.safe_load(text), json.loads(SCHEMA.read_text()))


def test_the_schema_refuses_a_misspelt_parameter():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(
            {"levels": [{"name": "grid", "sise": 3}]}, json.loads(SCHEMA.read_text())
        )


def test_overrides():
    overrides = {
        "hierarchy": "none",
        "levels.*.k": "1e2",
        "levels.2": "{name: grid, size: 9}",
        "descriptors.gabor": "none",
        "descriptors.shape": "{}",
        "stages.segments.boost.learner.feature_share": 0.5,
    }
    recipe = hsb_core.load_recipe("thesis", overrides).resolved()
    assert recipe["hierarchy"] is None
    assert [level.get("k") for level in recipe["levels"]] == [100, 100, None]
    assert [*recipe["descriptors"]] == ["colour", "shape"]
    assert recipe["stages"]["segments"]["boost"]["learner"] == {
        "name": "stump",
        "feature_share": 0.5,
    }


@pytest.mark.parametrize(
    "overrides",
    [
        {"stages.context.mlp": "{steps: 9}"},
        {"stages.context.mlp.steps": "9"},
        {"stages.context.classifier": "{name: mlp, steps: 9}"},
        {"stages.context.boost": "none", "stages.context.mlp": {"steps": 9}},
        {"stages.context": {"classifier": "mlp"}, "stages.context.classifier.steps": 9},
    ],
)
def test_naming_another_classifier_replaces_a_stages_own(overrides):
    stage = hsb_core.load_recipe("default", overrides).resolved()["stages"]["context"]
    assert (stage["mlp"]["steps"], "boost" in stage, stage["max_rows"]) == (9, False, 60_000)


def test_no_hierarchy_can_be_asked_of_every_mask_recipe():
    assert hsb_core.load_recipe("default", {"hierarchy": "none"}).hierarchy is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "extends: thesis\nhierachy: none",
            r"r\.yaml, line 2: hierachy: unknown key. Did you mean 'hierarchy'",
        ),
        (
            "extends: thesis\nlevels:\n- name: grid\n  sise: 3",
            r"line 4: levels.0.sise: .*Did you mean 'size'",
        ),
        (
            "extends: thesis\nlevels:\n- name: grid\n  size: big",
            r"line 4: levels.0.size: .*not 'big'",
        ),
        (
            "extends: thesis\nlevels: [slick]",
            "line 2: levels.0: there is no segmenter 'slick'. Did you mean 'slic'",
        ),
        ("extends: thesis\nseed: 1\nseed: 2", "line 3: the key 'seed' appears twice"),
        ("extends: thesis\nstages: {segments: {levels: [7]}}", "uses level 7"),
        ("extends: default\npixels: {descriptors: {shape: {}}}", "'shape' has no channels"),
        ("extends: thesis\nstages: {more: {boost: {}, kernel: {}}}", "has boost and kernel"),
        ("extends: thesis\nstages: {segments: {kernal: {}}}", "Did you mean 'kernel'"),
        ("extends: thesis\nstages: {segments: {fold: 3}}", "Did you mean 'folds'"),
        ("extends: tesis", "line 1: 'tesis' is no file.*Did you mean 'thesis'"),
        ("extends: r.yaml", "loops"),
        ("levels: [grid]\nstages: {a: {boost: {}}}", "descriptors: this key is required"),
        ("levels: [grid]", "a recipe needs `stages`"),
        ("levels: [grid\nseed: 1", r"line 2: not valid YAML"),
        ("seed: !!python/object/apply:os.getpid []", "seed"),
        ("", "a recipe is a mapping"),
        ("a: " + "[" * 5000, "nested deeper"),
        ("a: &a [*a]", "nested deeper"),
        (
            "a: &a [x, x, x, x, x, x]\n"
            + "".join(
                f"{chr(98 + n)}: &{chr(98 + n)} [{f'*{chr(97 + n)}, ' * 9}]\n" for n in range(9)
            ),
            "aliases",
        ),
        ("#" * 300_000, "limit of 256 KB"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_give_the_file_line_key_and_nearest_name(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(RecipeError, match=message):
        hsb_core.load_recipe(tmp_path / "r.yaml")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("levels.0.sigam", "1", "--set levels.0.sigam: .*Did you mean 'sigma'"),
        ("levels.5.k", "1", "use 0 to 2"),
        ("descriptors.gabr", "none", "Did you mean 'gabor'"),
        (
            "stages.segments.boost.rounds",
            "0",
            "--set stages.segments.boost.rounds: .*greater than or equal to 1",
        ),
    ],
)
def test_bad_overrides_are_named(key, value, message):
    with pytest.raises(RecipeError, match=message):
        hsb_core.load_recipe("thesis", {key: value})


def test_damaged_recipes_give_a_message_or_a_result(tmp_path):
    random, refused = np.random.default_rng(0), 0
    words = builtin_recipes()["default"].read_text().split(" ")
    scraps = [
        "",
        "none",
        "[]",
        "{}",
        "-1",
        "x:",
        "{a: b}",
        "[[1]]",
        "*a",
        "nan",
        "1e999",
        "none,",
        "{},",
        "[x],",
        "name:",
    ]
    for _ in range(400):
        damaged = [*words]
        damaged[random.integers(len(words))] = scraps[random.integers(len(scraps))]
        (tmp_path / "r.yaml").write_text(" ".join(damaged))
        try:
            hsb_core.load_recipe(tmp_path / "r.yaml")
        except RecipeError:
            refused += 1
    assert refused > 100


def test_without_may_name_a_removed_descriptor_but_not_a_misspelt_one():
    recipe = hsb_core.load_recipe("default", {"descriptors.near": "none"})
    assert hsb_core.load_recipe(recipe).stages["regions"].without == ["lines", "far"]
    with pytest.raises(hsb_core.HsbError, match=r"'positon'.*'position'"):
        hsb_core.load_recipe("default", {"stages.context.without": "[positon]"})
