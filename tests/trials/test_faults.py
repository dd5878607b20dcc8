"""What an error is blamed on."""

from envsolve.probe import faults, lacking


def raised(fallback):
    try:
        try:
            __import__("a_newer_model")
        except ImportError:
            fallback()
    except Exception as error:
        return error


def test_a_fallback_that_only_lacks_its_weights_is_no_missing_module(tmp_path):
    error = raised((tmp_path / "net.pkl").read_bytes)
    assert faults.describe(error).kind == "error"
    assert lacking.wanted(error, lambda file: True) == "a dataset or a checkpoint"


def test_a_fallback_that_lacks_its_sources_is_one(tmp_path):
    assert faults.describe(raised((tmp_path / "op.cu").read_bytes)).module == "a_newer_model"
