"""`envsolve try`, with no data and no GPU."""

import json

import pytest

from tests.trials.conftest import Repo

TRAIN = ("python", "train.py", "--data", "absent")


def test_the_readme_s_command_trains_and_reloads_and_no_file_changes(repo):
    before = repo.files()
    trial = repo.tried()
    assert trial["command"] == "python train.py --data /path/to/imagenet"
    assert (trial["outcome"], trial["reached"], trial["device"]) == ("passed", "step", "cpu")
    assert trial["detail"] == "it reloads what it saves"
    assert {"CUDA on the CPU", "a batch of 2"} < set(trial["stand_ins"])
    assert any(text.startswith("pictures in") for text in trial["stand_ins"])
    assert repo.files() == before


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("second", "is invalid for input of size 1 (train.py:32)"),
        ("reload", "as it reloads what it saved: RuntimeError: Error(s) in loading state_dict"),
    ],
)
def test_a_planted_fault_fails(repo, fault, said):
    trial = repo.tried(*TRAIN, "--fault", fault)
    assert trial["outcome"] == "failed"
    assert said in trial["detail"]


def test_a_loss_that_is_not_finite_is_no_pass_and_with_real_data_a_fault(repo, tmp_path):
    assert repo.tried(*TRAIN, "--fault", "nan")["outcome"] == "inconclusive"
    for number in range(6):
        (tmp_path / f"train/{number % 2}").mkdir(parents=True, exist_ok=True)
        picture = b"P6 32 32 255\n" + bytes(range(256)) * 12
        (tmp_path / f"train/{number % 2}/{number}.ppm").write_bytes(picture)
    trial = repo.tried("python", "train.py", "--data", str(tmp_path), "--fault", "nan")
    assert (trial["outcome"], trial["detail"]) == ("failed", "the loss is nan (train.py:36)")
    assert not any("pictures" in text for text in trial["stand_ins"])


def test_an_iteration_has_the_steps_of_both_optimizers(repo):
    trial = repo.tried("python", "gan.py")
    assert (trial["outcome"], trial["reached"]) == ("passed", "end")
    assert "pictures for torchvision's CIFAR10" in trial["stand_ins"]
    assert repo.tried("python", "gan.py", "fault")["outcome"] == "failed"


def test_a_launcher_in_a_shell_script_runs_one_process_for_many(repo, tmp_path):
    script = tmp_path / "run.sh"
    script.write_text("CUDA_VISIBLE_DEVICES=4,5 torchrun --nproc_per_node=8 distributed.py\n")
    trial = repo.tried("bash", str(script))
    assert (trial["outcome"], trial["reached"]) == ("passed", "step")
    assert "one process for many" in trial["stand_ins"]


def test_data_is_invented_for_each_reader(repo):
    kinds = ["voc", "coco", "yolo", "sound", "points", "table", "tokens", "flow"]
    trial = repo.tried("python", "readers.py", *kinds)
    assert (trial["outcome"], trial["reached"]) == ("passed", "step")
    named = {
        "VOC annotations in VOC",
        "COCO annotations in coco",
        "sound in wavs",
        "flow in chairs",
    }
    assert named < set(trial["stand_ins"])


def test_a_stop_that_a_stand_in_caused_names_the_file_and_fails_nothing(repo):
    trial = repo.tried("python", "readers.py", "unknown")
    assert trial["outcome"] == "inconclusive"
    assert trial["detail"].startswith("it wants scans/first.raw")


def test_the_time_limit_ends_a_script_that_never_trains(repo, monkeypatch):
    monkeypatch.setitem(repo.env, "ENVSOLVE_TRY_TIMEOUT", "1")
    trial = repo.tried("sleep", "600")
    assert (trial["outcome"], trial["detail"][:18]) == ("inconclusive", "it wants more time")


def test_a_command_that_is_none_is_bad_input(repo):
    done = repo.envsolve("try", "--", "pyhton", "train.py")
    assert (done.returncode, "pyhton is no program" in done.stderr) == (2, True)


def test_install_ends_with_a_trial_and_fails_with_it(repo, tmp_path):
    repo.tried("true")  # skips where nothing can be confined
    made = Repo(tmp_path, "python train.py --data data --fault second")
    done = made.install("--json", "--as-of", "2019-03-01")
    said = json.loads(done.stdout)
    assert (done.returncode, said["ready"], said["trials"][0]["outcome"]) == (1, True, "failed")
    assert done.stderr.splitlines()[-1].startswith("Failed: train.py runs its model on the CPU")
    assert "Done" not in done.stderr
    assert made.install("--no-try").returncode == 0
    assert made.tried("python", "old_adam.py")["outcome"] == "passed"
    readme = made.root / "README.md"
    readme.write_text(readme.read_text().replace(" --fault second", ""))
    last = made.install().stderr.splitlines()[-1]
    assert last == "Tried: train.py trains for two iterations on the CPU, with stand-ins."


def test_whole_items_are_the_last_resort_and_a_loader_of_absent_weights_may_fail(repo):
    trial = repo.tried("python", "peculiar.py")
    assert (trial["outcome"], trial["reached"]) == ("passed", "end")
    assert {"whole items for Scans", "leaving out peculiar.py:25"} < set(trial["stand_ins"])


def test_what_cannot_be_invented_is_left_out_and_the_model_tells_the_shapes(repo):
    trial = repo.tried("python", "lacking.py")
    assert (trial["outcome"], trial["reached"]) == ("inconclusive", "end")
    assert trial["detail"].startswith("a statement was left out, which wants frames/index.raw")
    named = {"leaving out lacking.py:37", "two blocks for a row of them"}
    assert named | {"tensors of the shapes that the model takes"} < set(trial["stand_ins"])


def test_leaving_out_never_makes_a_pass_of_a_fault_in_the_step(repo):
    trial = repo.tried("python", "lacking.py", "fault")
    assert (trial["outcome"], trial["reached"]) == ("inconclusive", "forward")
    assert trial["detail"].endswith("(lacking.py:48)")
