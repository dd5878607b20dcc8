import pytest


def guide(commands):
    return f"# Paper\n## Installation\n```bash\n{commands}\n```\n"


@pytest.mark.parametrize(
    ("sentence", "spec", "strength"),
    [
        ("tested with PyTorch ≥ 1.9", ">=1.9", "tested"),
        ("- [PyTorch](https://pytorch.org/) v1.1", "==1.1.*", "required"),
        ("- PyTorch 1.x.0", "==1.*", "required"),
        ("- **PyTorch** 1.12+", ">=1.12", "required"),
        ('<li><a href="x">PyTorch</a> 2.7 or later</li>', ">=2.7", "required"),
        ("PyTorch 1.5~1.10", ">=1.5,<1.11", "required"),
        ("PyTorch >= 1.9, <= 1.10.2", ">=1.9,<=1.10.2", "required"),
        ("Tested on:\n- torch 1.8\n- torch 1.10", ">=1.8,<1.11,!=1.9.*", "tested"),
        ("Run `pip install torch==1.7.1`.", "==1.7.1", "required"),
    ],
)
def test_sentences(read, sentence, spec, strength):
    torch = read({"README.md": f"# Paper\n## Requirements\n{sentence}"}).stated("torch")
    assert (torch.spec, torch.strength, torch.evidence.file) == (spec, strength, "README.md")


@pytest.mark.parametrize(
    "text",
    [
        "## Install\n<!-- pip install torch==1.4.0 -->",
        "## Install\nIt does not work with PyTorch 2.0.",
        "## Install\nCUDA 9.2 and 10.0 will need gcc7.",
        "## Install\n| torch 1.11 | yes | no |",
        "## News\n- Now requires PyTorch 1.3",
        "- [ ] use PyTorch 2.0, as required",
    ],
)
def test_what_states_nothing(stated, text):
    assert stated({"README.md": f"# Paper\n{text}"}) == {}


def test_a_pin_within_a_bound_wins_and_the_bound_is_kept(read):
    needs = read(
        {
            "setup.py": "setup(python_requires='>=3.6')",
            "README.md": guide("conda create -n a python=3.8"),
        }
    )
    assert [(s.spec, s.strength) for s in needs.statements] == [
        ("==3.8.*", "required"),
        (">=3.6", "enforced"),
    ]


def test_a_command_under_a_stated_bound_is_an_example(stated):
    readme = guide("conda install pytorch=1.5.1") + "PyTorch>=1.5"
    assert stated({"README.md": readme}) == {"torch": ">=1.5"}


def test_a_contradiction_is_reported(read):
    needs = read(
        {
            "requirements.txt": "torch==1.13.1",
            "README.md": guide("pip install torch==1.7.0"),
            "third_party/x/README.md": guide("pip install torch==0.4.0"),
        }
    )
    assert [s.spec for s in needs.statements] == ["==1.13.1", "==1.7.0"]
    assert "README.md:4 says ==1.7.0" in needs.warnings[0]


def test_torchvision_implies_its_torch(stated):
    assert stated({"requirements.txt": "torchvision==0.12.0"}) == {"torch": "==1.11.0"}


def test_commands_are_followed_through_folders_clones_and_scripts(read):
    commands = (
        "git clone https://h.org/us/Paper.git && cd Paper\n"
        "git clone https://h.org/NVIDIA/apex\ncd apex\npython setup.py install\ncd ..\n"
        "$ pip install -U \\\n  rich 'timm>=0.5' <your-package>\n"
        "# optional\npip install wandb\n\ncd ops/a && sh make.sh\ncd ../..\npip install -e ."
    )
    needs = read(
        {
            "README.md": guide(commands),
            "setup.py": "",
            "ops/a/setup.py": "",
            "ops/a/make.sh": "python setup.py build install",
        }
    )
    assert [(r.name, r.url or r.spec, r.optional) for r in needs.requirements] == [
        ("apex", "git+https://h.org/NVIDIA/apex", False),
        ("rich", "", False),
        ("timm", ">=0.5", False),
        ("wandb", "", True),
    ]
    assert [(p.path, p.editable) for p in needs.local_packages] == [("ops/a", False), (".", True)]


def test_a_fence_left_open_does_not_turn_comments_into_headings(required):
    usage = "## Models\n```sh\nls\n```sh\n# install this one\npip install timm\n```"
    assert required({"README.md": guide("pip install rich") + usage}) == {"rich": ""}


@pytest.mark.parametrize("clone", ["", "git clone https://h.org/us/Dino.git"])
def test_the_clone_is_not_the_package_of_the_same_name(read, clone):
    files = {"README.md": guide(f"{clone}\ncd Dino/\npip install -e ."), "setup.py": ""}
    assert [p.path for p in read(files | {"dino/__init__.py": ""}).local_packages] == ["."]


def test_the_repos_own_name_is_not_fetched(read):
    needs = read({"setup.py": "setup(name='my_op')", "README.md": guide("pip install my-op")})
    assert needs.requirements == ()
    assert [p.path for p in needs.local_packages] == ["."]


def test_a_conda_file_that_the_docs_pass_over_is_spare(stated):
    files = {
        "README.md": guide("pip install -r requirements.txt torch==2.1.0"),
        "requirements.txt": "torch",
        "environment.yml": "dependencies: [pytorch=1.10]",
    }
    assert stated(files) == {"torch": "==2.1.0"}
