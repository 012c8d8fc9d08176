"""Bundles what nunn reaches by name, and not by an import: plugins, backends and templates."""

from PyInstaller.utils.hooks import collect_data_files, collect_entry_point, collect_submodules

# Each plugin's metadata, which lists its entry points, and the modules that those name.
datas, plugins = collect_entry_point("nunn")
datas += collect_data_files("nunn") + collect_data_files("nunn_backends", excludes=["c/src"])

hiddenimports = ["_cffi_backend"]  # which only the C extension imports
for plugin in plugins:  # a backend's entry names its module in a string
    hiddenimports += collect_submodules(plugin, lambda name: name != "nunn_backends.c.build")

# The Python export copies this module's source.
module_collection_mode = {"nunn.tables.parsing.murmur": "pyz+py"}
