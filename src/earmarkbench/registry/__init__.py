"""Resolving a spec to a `PluginInfo`, and loading the plugin."""
