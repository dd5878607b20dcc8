"""The confined process in which setuptools writes a package's metadata."""

import importlib
import os


def main(package: str, answers: str) -> None:
    os.chdir(package)
    # This one lets setup.py import its neighbours, as `python setup.py` does.
    backend = importlib.import_module("setuptools.build_meta").__legacy__
    backend.prepare_metadata_for_build_wheel(answers)
