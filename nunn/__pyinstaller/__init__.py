"""PyInstaller finds the hook in this folder through an entry point."""

from pathlib import Path


def hook_folders() -> list[str]:
    """This folder."""
    return [str(Path(__file__).parent)]
