"""The authors' commands, read into steps."""

import pytest

from envsolve.scanning.dependencies.shell.interpreter import MAX_STEPS

OPS = {"ops/a/setup.py": "", "ops/b/setup.py": ""}


def install(commands, rest=""):
    return {"README.md": f"# Paper\n## Installation\n```bash\n{commands}\n```\n{rest}"}


def usage(commands):
    return {"README.md": f"# Paper\n## Training\n```bash\n{commands}\n```\n"}


@pytest.fixture
def steps(read):
    return lambda files: [
        (c.kind, c.path, c.folder) for c in read(files).commands if not c.optional
    ]


@pytest.mark.parametrize(
    "script",
    [
        "cd ops/a\npython setup.py install\ncd ../b\npython3 setup.py install --user",
        "(cd ops/a && python setup.py install)\n(cd ops/b; python setup.py install)",
        "for d in a b; do\n  pushd ops/$d > /dev/null\n  python setup.py install\n  popd\ndone",
        'for d in ops/*/\ndo\ncd "$d" || exit 1\n$PYTHON setup.py install\ncd -\ndone',
        'ALL=(a\n b)\nfor d in "${ALL[@]}"; do (cd ops/${d}; python setup.py install); done',
        'ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"\n'
        "build() {\n  cd $ROOT/ops/$1\n  python setup.py install\n}\nbuild a\nbuild b",
        "cat <<END\npip install .\nEND\ncd ops/a\npython -c 'import a\npip install b'\n"
        "python setup.py install 2>&1 | tee log\ncd $HOME/Paper/ops/b\npython setup.py install",
    ],
)
def test_a_script_is_followed_through_its_folders(steps, required, script):
    files = install("bash tools/go.sh") | OPS | {"tools/go.sh": script}
    assert steps(files) == [("script", f"ops/{d}/setup.py", f"ops/{d}") for d in "ab"]
    assert required(files) == {}


def test_a_step_keeps_its_folder_arguments_variables_and_line(read):
    commands = (
        "export FORCE_CUDA=1 CUDA_HOME=/opt/cuda HF_TOKEN=x\nexport PATH=$CUDA_HOME/bin:$PATH\n"
        "LIB=$(pwd)/lib python ops/a/setup.py build_ext --inplace\n"
        "pip install -e ops/b --global-option=--fast"
    )
    exported, first, second = read(install(commands) | OPS).commands
    assert exported.text == "export FORCE_CUDA=1 CUDA_HOME=/opt/cuda HF_TOKEN=..."
    assert (first.path, first.folder, str(first.evidence)) == ("ops/a/setup.py", ".", "README.md:6")
    assert first.arguments == ("build_ext", "--inplace")
    assert first.env == (("FORCE_CUDA", "1"), ("LIB", "{repo}/lib"))
    assert (second.kind, second.editable, second.arguments) == ("pip", True, ("--fast",))
    assert second.env == (("FORCE_CUDA", "1"),)


@pytest.mark.parametrize(
    ("line", "folders"),
    [
        ('export PYTHONPATH="${PYTHONPATH}:PATH_TO_PAPER"', (".",)),
        ("export PYTHONPATH=$PWD:$PWD/ops/a:$PYTHONPATH", (".", "ops/a")),
        ("cd ops && export PYTHONPATH=./", ("ops",)),
        ("echo 'export PYTHONPATH=/path/to/Paper/ops' >> ~/.bashrc", ("ops",)),
        ("source paths.sh", ("ops",)),
        ("bash paths.sh", ()),
        ("PYTHONPATH=ops python ops/a/setup.py install", ()),
        ("git clone https://h.org/a/apex\nexport PYTHONPATH=$PWD/apex:/usr/lib", ("apex",)),
    ],
)
def test_the_python_path_is_what_stays_in_the_users_shell(read, line, folders):
    files = install(line) | OPS | {"paths.sh": "export PYTHONPATH=$PYTHONPATH:`pwd`/ops"}
    assert read(files).python_path == folders


@pytest.mark.parametrize(
    "commands",
    [
        "git clone https://h.org/a/apex.git\ncd apex\ngit checkout v1\n"
        "A=1 python setup.py develop --ext",
        "git clone -b v1 https://h.org/a/apex.git /tmp/x\nexport A=1\n"
        "pip install -e /tmp/x --config-settings --build-option=--ext",
        "cd $SRC\ngit clone https://h.org/a/apex.git && git -C apex reset --hard tags/v1\n"
        "cd $SRC/apex/ && A=1 pip install -v --install-option=--ext -e .",
    ],
)
def test_a_clone_that_is_installed_is_a_requirement(read, commands):
    needs = read(install(commands) | {"setup.py": ""})
    (apex,) = needs.requirements
    assert (apex.url, apex.editable) == ("git+https://h.org/a/apex.git@v1", True)
    assert (apex.env, apex.options) == ((("A", "1"),), ("--ext",))
    assert needs.local_packages == ()
    assert {c.text for c in needs.commands} <= {"export A=1"}


def test_a_new_block_is_back_in_the_repo(steps, required):
    clone = (
        "git clone https://h.org/a/apex\ncd apex\npip install -r requirements.txt\npip install ."
    )
    files = install(clone, "Then:\n```\npip install -e .\n```") | {"setup.py": ""}
    assert [kind for kind, _, _ in steps(files)] == ["other", "pip"]
    assert list(required(files)) == ["apex"]


def test_a_first_clone_is_another_repo_where_the_docs_name_this_one(required):
    files = install("git clone https://h.org/b/kit\ncd kit\npip install .") | {"setup.py": ""}
    assert required(files) == {}
    files["README.md"] += "Report bugs at https://github.com/us/paper/issues"
    assert required(files) == {"kit": "git+https://h.org/b/kit"}


def test_mim_and_a_page_of_wheels(read):
    line = "mim install mmcv-full==1.4.0 -f https://h.org/cu111/torch1.9.0/index.html"
    (mmcv,) = read(install(line)).requirements
    assert (mmcv.spec, mmcv.find_links) == (
        "==1.4.0",
        ("https://h.org/cu111/torch1.9.0/index.html",),
    )


SWITCHES = """TEMP=`getopt -o h --long basic,train -- "$@"`
eval set -- "$TEMP"
BASIC=false
TRAIN=false
while true; do
  case "$1" in
    -h|--basic) BASIC=true; shift ;;
    --train) TRAIN=true; shift ;;
    --) shift; break ;;
  esac
done
pip install torch==2.4.0
TORCH=$(python -c "import torch; print(torch.__version__)")
if [ "$TRAIN" = true ]; then pip install lpips; fi
if [ "$BASIC" = true ] ; then
  if [[ "$(detect)" == "hip" ]]; then
    pip install git+https://h.org/ROCm/flash-attention
  else
    pip install flash-attn
  fi
  case $TORCH in
    2.1.*) pip install xformers==0.0.23 ;;
    2.4.0) pip install xformers==0.0.27;;
    *) echo "unsupported" ;;
  esac
  [ "$(uname)" = Darwin ] && pip install rich
  pip install timm || pip install tqdm
fi
"""


def test_the_branches_are_those_of_the_docs_flags_on_this_machine(read, required):
    files = install(". ./setup.sh --basic") | {"setup.sh": SWITCHES}
    assert required(files) == {"flash-attn": "", "xformers": "==0.0.27", "timm": ""}
    assert {r.name for r in read(files).requirements if r.optional} == {"lpips", "tqdm"}
    assert read(files).warnings == ()


@pytest.mark.parametrize(
    "files",
    [
        install("pip install torch==2.1.0 rich==13.0", "[Windows](docs/Windows.md)")
        | {"docs/Windows.md": "# Guide\n`pip install torch==1.13.1 rich==12.0`"},
        {
            "README.md": "## Install\n### Windows\n`pip install torch==1.13.1 rich==12.0`\n"
            "### Linux\n`pip install torch==2.1.0 rich==13.0`\n### macOS\n`pip install tqdm`"
        },
        install(
            "# ROCm 5.6\npip install torch==2.0.1 tqdm\n# On Windows\n"
            "pip install torch==1.13.1 rich==12.0\n# CUDA 11.8\npip install torch==2.1.0 rich==13.0"
        ),
    ],
)
def test_each_platform_keeps_its_own_pins(read, files):
    needs, windows = read(files), 'sys_platform == "win32"'
    assert [(s.spec, s.marker) for s in needs.statements if s.name == "torch"] == [
        ("==2.1.0", ""),
        ("==1.13.1", windows),
    ]
    assert [(r.name, r.spec, r.marker) for r in needs.requirements] == [
        ("rich", "==13.0", 'sys_platform != "win32"'),
        ("rich", "==12.0", windows),
    ]
    assert needs.warnings == ()


def test_a_build_for_windows_replaces_the_general_one_there(read):
    rest = "### Windows\n```\nset SDK=1\npip install ./ops/a\n```"
    commands = read(install("pip install ./ops/a", rest) | OPS).commands
    commands = [c for c in commands if c.kind == "pip"]
    assert [c.env for c in commands if c.applies("linux-64")] == [()]
    assert [c.env for c in commands if c.applies("win-64")] == [(("SDK", "1"),)]


def test_instructions_for_windows_alone_serve_everywhere(read):
    (rich,) = read({"README.md": "## Setup (Windows)\n`pip install rich`"}).requirements
    assert (rich.marker, rich.optional) == ("", False)


@pytest.mark.parametrize(
    "text",
    [
        "### Option A: pip\n`pip install rich`\n### Option B: conda\n`conda install tqdm`",
        "- Method 1: use Docker\n- Method 2: by hand\n  `pip install rich`\n"
        "- Method 3: other\n\n  Type:\n  ```\n  pip install tqdm\n  ```",
        "`pip install rich`\n### The viewer\n`pip install tqdm`",
        "`pip install rich`\n## Models\n### Big\n#### Requirements\n`pip install tqdm`",
        "```\n# Pick another version if you use another torch\npip install rich\n"
        "pip install tqdm  # optional\n```",
        "<details><summary>If pip fails</summary>\n\nDo:\n\n`pip install tqdm`\n</details>\n\n"
        "```\n# build cpu ops\npip install rich\n```",
        "* Compile the code that computes the metrics (optional)\n\nIt takes long.\n"
        "```\npip install tqdm\n```\nThen:\n```\npip install rich\n```",
        "- tqdm\n\n`pip install rich`\n### tqdm (optional)\n`pip install tqdm`",
    ],
)
def test_alternatives_and_side_parts_are_optional(read, text):
    needs = read({"README.md": f"# Paper\n## Install\n{text}"})
    assert {r.name: r.optional for r in needs.requirements} == {"tqdm": True, "rich": False}


def test_what_only_an_alternative_installs_is_required_if_it_is_imported(required):
    text = "## Install\n### Option 1\n`pip install rich`\n### Option 2\n`pip install tqdm idna`"
    files = {"README.md": text, "a.py": "try:\n  import tqdm\nexcept ImportError:\n  pass"}
    assert required(files).keys() == {"rich", "tqdm"}


def test_a_linked_guide_counts_and_a_leftover_page_does_not(required):
    files = {
        "README.md": "# Paper\nSee [how](readme/INSTALL.md#steps).",
        "readme/INSTALL.md": "`pip install rich`",
        "docs/source/installation/index.md": "# Installation\n`pip install tqdm`",
    }
    assert required(files) == {"rich": ""}


def test_a_script_that_the_docs_pass_over_is_optional(read, steps):
    files = OPS | {"setup.sh": "pip install ./ops/b", "ops/a/make.sh": "python setup.py install"}
    assert steps(files) == [("pip", "ops/b", ".")]
    told = read(files | install("pip install rich"))
    assert [(c.path, c.optional) for c in told.commands] == [
        ("ops/b", True),
        ("ops/a/setup.py", True),
    ]


def test_a_makefile_that_only_runs_commands_is_read_through(read):
    text = (
        "PY := python\nall: nms\n\t@pip install rich\nnms:\n\tcd nms; $(PY) build.py build_ext -i\n"
    )
    needs = read(install("cd lib\nmake") | {"lib/Makefile": text, "lib/nms/build.py": "setup()"})
    (step,) = needs.commands
    assert (step.kind, step.folder, str(step.evidence)) == ("script", "lib/nms", "lib/Makefile:5")
    assert [r.name for r in needs.requirements] == ["rich"]


def test_make_cmake_and_nvcc(read):
    files = install(
        "make -C a -j 8 lib ARCH=86\nmkdir b/build && cd b/build\ncmake -DFAST=ON ..\nmake -j\n"
        "sudo make install\ncd ../../c\nnvcc --version\nnvcc -c k.cu -I$CUDA_HOME/include"
    ) | {"a/Makefile": "lib: k.o\n\t$(CXX) -o $@ $^", "b/CMakeLists.txt": "", "c/k.cu": ""}
    assert [(c.kind, c.path, c.folder, " ".join(c.arguments)) for c in read(files).commands] == [
        ("make", "a", "a", "-j lib ARCH=86"),
        ("cmake", "b", "b/build", "-DFAST=ON install"),
        ("compile", "README.md", "c", "nvcc -c k.cu -I/usr/local/cuda/include"),
    ]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("sudo apt-get install -y libgl1", "system"),
        ("curl -fsSL https://h.org/i.sh | sh", "download"),
        ("wget https://h.org/weights.pth", "download"),
        ("bash download_models.sh", "download"),
        ("imageio_download_bin freeimage", "unknown"),
        ("pip install kit-1.0-py3-none-any.whl", "outside"),
        ("pip install git+https://h.org/a/kit@$COMMIT", "placeholder"),
        ("bash absent.sh", "missing"),
        ("git clone https://h.org/a/tools third_party/tools", "outside"),
    ],
)
def test_what_setup_does_not_run_is_listed(read, line, reason):
    files = install(f"pip install rich\nconda activate a\nthen you are done\n{line}")
    (step,) = read(files | {"download_models.sh": "wget a\nwget b"}).commands
    assert (step.kind, step.reason, step.text) == ("other", reason, line)
    assert str(step.evidence) == "README.md:7"


@pytest.mark.parametrize(
    "line",
    [
        "python tools/train.py --lr 1",
        "$ CUDA_VISIBLE_DEVICES=0,1 nohup python -u tools/train.py --lr 1 > log &",
        "python -m tools.train --lr 1",
        "torchrun --nproc_per_node 8 \\\n  tools/train.py --lr 1",
        "torchrun --nproc_per_node 8 \\ # GPUs\n  tools/train.py --lr 1",
        "python -m torch.distributed.launch --nproc_per_node=8 tools/train.py --lr 1",
        "accelerate launch --config_file a.yaml tools/train.py --lr 1",
        "deepspeed --num_gpus 2 --module tools.train --lr 1",
        "srun -p gpu --gres=gpu:8 python tools/train.py --lr 1",
        "lightning run model --devices=8 tools/train.py --lr 1",
        "./tools/dist.sh 8 --lr 1",
        "paper-train --lr 1",
        "poetry run paper-train --lr 1",
        "srun -n 2 paper-train --lr 1",
        "conda run -n paper-train paper-train --lr 1",
        "srun --account paper-train python tools/train.py --lr 1",
        "uv run tools/train.py --lr 1",
        "uv run --extra paper-train tools/train.py --lr 1",
        "uv run -m tools.train --lr 1",
        "uv run --frozen --module tools.train --lr 1",
    ],
)
def test_a_run_however_it_is_launched(read, line):
    files = {
        "tools/train.py": "",
        "tools/dist.sh": "${PYTHON:-python} -m torch.distributed.run "
        '"$(dirname "$0")"/train.py ${@:2}',
        "pyproject.toml": '[project.scripts]\npaper-train = "tools.train:main"',
    }
    (run,) = read(usage(line) | files).commands
    assert (run.kind, run.path, run.folder, run.optional) == ("run", "tools/train.py", ".", False)
    assert run.arguments == ("--lr", "1")


def test_a_script_that_uv_runs_needs_no_options(read):
    (run,) = read(usage("uv run fit.py") | {"fit.py": ""}).commands
    assert (run.kind, run.path) == ("run", "fit.py")


@pytest.mark.parametrize(
    "line", ["uv run pytest -m net", "poetry run black net", "sudo docker run net", "- see net"]
)
def test_naming_the_repos_command_does_not_run_it(read, line):
    files = {"net.py": "", "pyproject.toml": '[project.scripts]\nnet = "net:main"'}
    assert [c for c in read(usage(line) | files).commands if c.kind == "run"] == []


def test_a_run_keeps_its_folder_and_python_path(read):
    files = usage("cd src\nPYTHONPATH=..:$PYTHONPATH python main.py") | {"src/main.py": ""}
    (run,) = read(files).commands
    assert (run.path, run.folder, run.env) == ("src/main.py", "src", (("PYTHONPATH", "{repo}"),))


def test_a_copy_of_the_code_stands_for_it(steps):
    script = 'OUT=exp/$1\ncp -r tools lib "$OUT"\npython $OUT/tools/train.py'
    files = usage("sh go.sh one") | {
        "go.sh": script,
        "tools/train.py": "",
        "lib/tools/train.py": "",
    }
    assert steps(files) == [("run", "tools/train.py", ".")]


def test_a_check_or_a_preparation_is_no_main_run(read):
    rest = "## Data\n`python prepare.py`\n## Demo\n`python demo.py`"
    files = install("python check.py", rest) | dict.fromkeys(
        ["check.py", "prepare.py", "demo.py"], ""
    )
    assert [c.path for c in read(files).commands if c.kind == "run" and not c.optional] == [
        "demo.py"
    ]


@pytest.mark.parametrize(
    "line",
    ["pip install requirements.txt", "pip install requirements", "pip install the requirements"],
)
def test_the_word_requirements_is_no_package(required, line):
    assert required(install(line) | {"requirements.txt": "rich"}) == {"rich": ""}


def test_a_script_without_end_is_given_up(read):
    loops = "for a in 1 2 3 4 5 6 7 8 9; do\n" * 8 + "true\n" + "done\n" * 8
    (warning,) = read(install("pip install rich\nsh a.sh") | {"a.sh": loops}).warnings
    assert f"{MAX_STEPS:,} steps" in warning


@pytest.mark.parametrize(
    ("lead", "optional"),
    [
        ("If you want to draw meshes, run:", True),
        ("If your GPU is not found, do this instead:", True),
        ("If you use CUDA 12:", True),
        ("Set it up as follows if you want to build a local GPU environment:", False),
        ("Install the rest. If you meet errors, see the FAQ.", False),
    ],
)
def test_a_condition_above_a_block(read, lead, optional):
    (rich,) = read({"README.md": f"## Install\n{lead}\n```\npip install rich\n```"}).requirements
    assert rich.optional == optional


def test_a_repo_of_subprojects_takes_the_first_that_its_readme_names(read):
    files = {"README.md": "# Paper\n[Segmentation](seg/README.md), [detection](det/README.md)"}
    for folder, package in (("det", "tqdm"), ("seg", "rich")):
        text = install(f"conda create -n a\npip install {package}")["README.md"]
        files |= {f"{folder}/README.md": text, f"{folder}/train.py": ""}
    needs = read(files)
    assert [(r.name, r.optional) for r in needs.requirements] == [("rich", False)]
    assert needs.subprojects == ("det",)


def test_a_sentence_may_name_the_folder(steps):
    files = {"README.md": "## Train\nThe code is in `b`.\n```\npython train.py\n```"}
    assert steps(files | {"a/train.py": "", "b/train.py": ""}) == [("run", "b/train.py", "b")]


def test_the_package_may_lie_in_a_folder_with_the_repos_name(steps):
    files = install("git clone https://h.org/us/Paper\ncd Paper && pip install -e .")
    assert steps(files | {"Paper/setup.py": ""}) == [("pip", "Paper", "Paper")]


def test_a_list_of_packages_in_prose(required):
    text = (
        "## Requirements\n- Pillow = 8.4.0 (see below)\n- [mmdetection](a) = 2.20.0, tqdm and rich"
    )
    assert required({"README.md": text}) == {
        "pillow": "==8.4.0",
        "mmdet": "==2.20.0",
        "tqdm": "",
        "rich": "",
    }


def test_an_installer_in_python_is_read_or_listed(read, steps):
    script = "import os\nos.chdir('ops/a')\nos.system('pip install -e .')"
    files = install("python install.py") | OPS
    assert steps(files | {"install.py": script}) == [("other", "", "."), ("pip", "ops/a", "ops/a")]
    assert [c.reason for c in read(files | {"install.py": "main()"}).commands] == ["script"]


@pytest.mark.parametrize(
    "test",
    [
        "[ -d /opt/rocm ]",
        "command -v rocminfo >/dev/null 2>&1",
        '[ "$USE_ROCM" = "1" ]',
        "python -c 'import torch; assert torch.version.hip'",
        '[[ "$OSTYPE" == darwin* || "$OSTYPE" == freebsd ]]',
        "uname | grep -q Darwin",
        "! command -v nvcc",
        '[ "$WITH_PLOTS" == 1 ]',
        '[ "$MODE" != full ]',
    ],
)
def test_a_test_that_fails_on_this_machine(required, test):
    options = 'while getopts "m:" o; do case $o in m) MODE=$OPTARG;; esac; done'
    script = f"{options}\nif {test}; then pip install tqdm; else pip install rich; fi"
    assert required(install("sh go.sh -m full") | {"go.sh": script}) == {"rich": ""}


@pytest.mark.parametrize(
    "files",
    [
        install("pip install idna\n# or\nconda install idna\npip install ./ops/{a,b}"),
        install("# If you use CUDA 11.1\npip install torch\npip install ./ops/a ./ops/b"),
        {"README.rst": "Install\n-------\n\n.. code-block:: bash\n\n   make\n\nDone."},
        {
            "README.md": "## Install\n**macOS**\n\nGet Xcode.\n\n```\npip install ./ops/b\n```"
            "\nOn to the rest:\n```\nmake\n```"
        },
    ],
)
def test_how_far_a_remark_reaches(steps, files):
    makefile = {"Makefile": "all:\n\tpip install ops/a/\n\tpip install ops/b/"}
    assert steps(files | OPS | makefile) == [("pip", "ops/a", "."), ("pip", "ops/b", ".")]


@pytest.mark.parametrize(
    "sentence", ['Compile the libs by "sh go.sh".', "All steps are in [this script](go.sh)."]
)
def test_a_sentence_may_call_a_script(steps, sentence):
    files = {"README.md": f"## Install\n{sentence}", "go.sh": "pip install ./ops/a"}
    assert steps(files | OPS) == [("pip", "ops/a", ".")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**Step 1.** Install [MMDetection3D](a)(v1.0.0rc4).", {"mmdet3d": "==1.0.0rc4"}),
        ("We use `timm==0.3.2`.", {"timm": "==0.3.2"}),
        ("It does not work with `timm==0.9.2`.", {}),
        ("```\nnumpy\nscipy>=1.2\nwget https://h.org/a\n```", {"numpy": "", "scipy": ">=1.2"}),
    ],
)
def test_packages_that_no_command_names(required, text, expected):
    assert required({"README.md": f"## Reproducing results\n### Installation\n{text}"}) == expected


def test_a_side_folder_does_not_stand_for_a_repo_with_code_of_its_own(required):
    files = {"train.py": "", "model.py": "", "eval/a.py": "", "eval/requirements.txt": "rich"}
    assert required(files) == {}


def test_a_vendored_project_is_found_by_its_name(steps):
    files = install("cd ops\npython setup.py install") | {"third_party/ops/setup.py": ""}
    assert steps(files) == [("script", "third_party/ops/setup.py", "third_party/ops")]
    assert steps(files | {"lib/ops/setup.py": ""}) == [("script", "lib/ops/setup.py", "lib/ops")]


@pytest.mark.parametrize("before", ["", "CUDA_VISIBLE_DEVICES=0 ", "A=$(pwd):$A \\\n", "env A=1 "])
@pytest.mark.parametrize("after", ["| tee out.txt", "2>&1 | tee $DIR/train.$T | gzip"])
def test_a_run_may_feed_a_pipeline(steps, before, after):
    script = f"{before}python tools/train.py {after}"
    files = usage("./go.sh") | {"go.sh": script, "tools/train.py": ""}
    assert steps(files) == [("run", "tools/train.py", ".")]
