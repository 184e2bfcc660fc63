"""Checks of a plugin's components: for `hsb plugins check`, and for a plugin's own tests."""

from hsb_core.testing.checks import assert_plugin_ok, check_component, check_plugin

__all__ = ["assert_plugin_ok", "check_component", "check_plugin"]
