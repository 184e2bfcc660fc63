from hsb_core.testing import assert_plugin_ok


def test_every_component_keeps_its_contract():
    assert_plugin_ok("hsb-sampler")
