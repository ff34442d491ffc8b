"""Apprise finds its services by listing the files in its own folder."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

hiddenimports = collect_submodules("apprise")
datas = collect_data_files("apprise", excludes=["**/*.pyi"])
module_collection_mode = "pyz+py"
