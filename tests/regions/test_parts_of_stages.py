import numpy as np
import pytest

from hsb_core.features import context, cues
from hsb_core.features.scene import _bin_colours, _flows
from hsb_core.features.uncertain import _two_likeliest, find_uncertain
from hsb_core.regions.decision import decide, fit_decision
from hsb_core.regions.examples import deal_groups, varied_choice
from hsb_core.regions.pixel_stage import _redivide
from hsb_core.regions.scale import blend_tiles, training_tiles
from hsb_core.regions.segment_training import segment_targets, thin

RANDOM = np.random.default_rng


def test_a_segment_is_an_object_from_three_quarters_of_its_labelled_pixels():
    counts = np.array([[25, 75], [26, 74], [0, 0], [0, 3]], np.float32)
    assert segment_targets(counts, 0.75).tolist() == [[0, 1], [1, 0], [0, 0], [0, 1]]
    assert segment_targets(counts, 0.75, has_background=False)[1].tolist() == [0, 0]
    assert segment_targets(counts, None)[1] == pytest.approx([0.26, 0.74])


def test_thinning_is_unbiased():
    weights = RANDOM(0).pareto(2, 200)
    totals = [
        (weights[kept] / chance).sum()
        for kept, chance in (thin(weights, 30, RANDOM(s)) for s in range(300))
    ]
    assert np.mean(totals) == pytest.approx(weights.sum(), rel=0.02)


def test_groups_spread_a_class_over_the_folds_and_split_images_of_scarce_ones():
    pixels = np.ones((20, 3))
    pixels[4:, 1] = pixels[:19, 2] = 0
    deals = deal_groups(pixels, np.arange(20), RANDOM(0))
    assert {deal.group % 4 for deal in deals[:4]} == {0, 1, 2, 3}
    assert [at for at, deal in enumerate(deals) if deal.in_parts] == [19]


def test_near_copies_are_dealt_as_one_image():
    deals = deal_groups(np.ones((12, 2)), np.arange(12) // 2, RANDOM(0))
    assert deals[::2] == deals[1::2]
    assert sorted(deal.group for deal in deals[::2]) == [*range(6)]
    assert all(
        deal.in_parts for deal in deal_groups(np.ones((12, 2)), np.arange(12) // 4, RANDOM(0))
    )


def test_a_choice_of_images_keeps_rare_classes_and_otherwise_proportions():
    kinds = np.repeat([0, 1, 2], [3000, 1000, 3])
    chosen = varied_choice(np.eye(3, dtype=bool)[kinds], 400, RANDOM(0))
    assert np.bincount(kinds[chosen]) == pytest.approx([298, 99, 3], rel=0.06)


def test_the_fitted_threshold_finds_a_class_that_is_never_likely():
    truth = RANDOM(0).random(5000) < 0.05
    likely = np.where(truth | (RANDOM(1).random(5000) < 0.08), 0.38, 0.001)
    probabilities = np.column_stack([1 - likely, likely])
    weights = fit_decision(probabilities, np.eye(2)[truth.astype(int)])
    assert np.array_equal(decide(probabilities.T[:, None], weights)[0], likely > 0.1)


def test_decisions_are_the_weighted_argmax():
    probabilities, weights = (
        RANDOM(0).random((5, 9, 7), np.float32),
        RANDOM(1).random(5, np.float32),
    )
    assert np.array_equal(
        decide(probabilities, weights), (probabilities * weights[:, None, None]).argmax(0)
    )


@pytest.mark.parametrize("shape", [(130, 700), (515, 333), (90, 2000)])
def test_tiles_cover_every_pixel_with_weights_that_sum_to_one(shape):
    values = RANDOM(0).random((2, *shape), np.float32)
    bands = blend_tiles(shape, (140, 150), lambda place: values[:, *place])
    np.testing.assert_allclose(np.concatenate(list(bands), axis=1), values, atol=1e-5)
    covered = np.zeros(shape, int)
    for place in training_tiles(shape, 20_000):
        covered[place] += 1
        assert covered[place].size <= 20_000
    assert (covered == 1).all()


def test_colour_bins_span_each_planes_own_range():
    planes, steps = RANDOM(0).normal(3, 2, (2, 999)).astype(np.float32), np.array([[12], [7]])
    some = planes[:, ::13]
    scaled = (planes - some.mean(1, keepdims=True)) / (4.5 * some.std(1, keepdims=True) + 1e-3)
    first, second = ((scaled + 0.5) * steps).clip(0, steps - 1).astype(int)
    assert np.array_equal(_bin_colours(planes, steps[:, 0]), 7 * first + second)


def test_context_kernels_equal_matrix_algebra():
    random = RANDOM(0)
    beliefs = random.random((6, 3), np.float32)
    first, second = np.triu_indices(6, 1)
    flow, links = random.random(15, np.float32), np.zeros((6, 6))
    links[first, second] = links[second, first] = flow
    step = (links + 0.3 * np.eye(6)) / (links.sum(1, keepdims=True) + 0.3)
    after = [np.linalg.matrix_power(step, rounds) @ beliefs for rounds in (2, 5)]
    found = context.diffuse(first, second, flow, beliefs, np.array([2, 5]))
    assert found == pytest.approx(np.hstack(after), abs=1e-5)

    geometry, areas = random.uniform(1, 30, (6, 5)), random.uniform(1, 9, 6)
    mass = (beliefs**2 * areas[:, None]).T
    mass /= mass.sum(1, keepdims=True)
    middles = mass @ geometry[:, :2]
    spread = mass @ (geometry[:, :2] ** 2 + geometry[:, 2:4]) - middles**2
    down, across = ((geometry[:, None, :2] - middles) / np.sqrt(spread + 1)).transpose(2, 0, 1)
    assert context._place_in_object(beliefs, areas, geometry, geometry) == pytest.approx(
        np.hstack([down, across, np.hypot(down, across)]), abs=1e-5
    )

    maps, centres = random.random((2, 4, 5), np.float32), random.uniform(0, 4, (6, 2))
    rows, columns = (centres + np.array([2, -1])).astype(int).clip(0, (3, 4)).T
    assert np.array_equal(
        context._look_up(maps, centres, np.array([[2.0, -1]])), maps[:, rows, columns].T
    )

    codes, segments = (
        random.integers(4, size=50, dtype=np.int16),
        random.integers(6, size=50, dtype=np.int32),
    )
    table = np.zeros((6, 4))
    np.add.at(table, (segments, codes), 1)
    expected = table @ (table.T @ beliefs / table.sum(0)[:, None]) / table.sum(1, keepdims=True)
    votes = context._vote(codes, np.arange(50), segments, np.ones(50, np.float32), beliefs, 4)
    assert votes == pytest.approx(expected, rel=1e-4)

    steps = np.linalg.norm(beliefs[first] - beliefs[second], axis=1)
    expected = np.sqrt(flow) * np.exp(-2 * steps / steps.mean())
    assert _flows(first, second, flow, beliefs) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("classes", [2, 5])
def test_uncertain_pixels_are_between_the_two_best_and_keep_their_total(classes):
    random = RANDOM(classes)
    own = random.dirichlet([0.3] * classes, 2500).T.astype(np.float32, order="C")
    pixels, pairs = _two_likeliest(own, own, np.float32(0.2))
    assert np.array_equal(pixels, np.flatnonzero(np.sort(own, 0)[-2] >= 0.2))
    assert np.array_equal(pairs, np.sort(np.argsort(own, 0)[-2:], 0)[:, pixels])

    shares, expected = random.dirichlet([1, 1], len(pixels)).astype(np.float32), own.copy()
    expected[pairs, pixels] = shares.T * own[pairs, pixels].sum(0)
    _redivide(own, pixels, np.arange(classes), np.ascontiguousarray(pairs), shares)
    assert np.array_equal(own, expected)


def test_pixel_kernels_equal_plain_indexing():
    random = RANDOM(0)
    probabilities = np.moveaxis(random.dirichlet([0.3] * 3, (9, 11)), 2, 0).astype(np.float32)
    uncertain = find_uncertain(probabilities, 0.2)
    support = (uncertain.own + uncertain.nearby).reshape(3, -1)
    assert np.array_equal(uncertain.pixels, np.flatnonzero(np.sort(support, 0)[1] >= 0.4))
    assert np.array_equal(
        uncertain.pairs, np.sort(np.argsort(support, 0)[1:], 0)[:, uncertain.pixels]
    )

    maps, colours = random.random((2, 3, 9, 11), np.float32)
    colours = np.round(colours * 255) / 255
    places = (uncertain.starts, uncertain.coordinates)
    y, x = np.divmod(uncertain.pixels.astype(int), 11)
    offsets = np.array([[1, 2], [-3, 0], [0, 0]])
    moved = [((y + dy).clip(0, 8), (x + dx).clip(0, 10)) for dy, dx in offsets]
    leads = [maps[uncertain.pairs[1], *at] - maps[uncertain.pairs[0], *at] for at in moved]
    out = np.empty((3, len(y)), np.float32)
    cues._leads_around(maps, *places, offsets, out)
    assert np.array_equal(out, leads)
    first, second = maps[uncertain.pairs, y, x] + 1e-4
    odds = cues._odds(maps.ravel(), uncertain.starts, uncertain.pixels)
    assert odds == pytest.approx(second / first)

    cues._like_neighbours(colours, maps, *places, offsets[None], out)
    gaps = np.square([colours[:, *at] - colours[:, y, x] for at in moved]).sum(1)
    assert out[0] == pytest.approx(np.average(leads, 0, 1 / (1 + 100 * gaps) ** 2), abs=1e-3)

    typical = random.random((3, 3, 3, 3), np.float32)
    first, second = (
        np.square(typical[uncertain.pairs, :, y // 4, x // 4] - colours[:, y, x].T).sum(2) + 1e-4
    )
    assert cues._colour_gaps(
        colours, typical, uncertain.coordinates, uncertain.pairs
    ) == pytest.approx(second / first, rel=1e-4)

    codes, own = random.integers(4, size=99, dtype=np.int16), probabilities.reshape(3, -1).copy()
    expected = np.array(
        [(np.bincount(codes, each) / (np.bincount(codes) + 1))[codes] for each in own]
    )
    assert cues._colour_votes(codes, own, 4) == pytest.approx(expected, rel=1e-4)
    features = cues.pixel_features([maps], uncertain, np.zeros((len(y), len(cues.CUES))))
    assert np.array_equal(features[:, :5].T, [*maps[:, y, x], *uncertain.pairs])
