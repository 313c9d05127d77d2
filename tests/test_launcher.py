"""`rushlight run` and `install()`. Each case needs an interpreter of its own."""

import os
import signal
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

import pytest

import rushlight

LAUNCHER = ("-m", "rushlight", "run")


@pytest.fixture
def python(tmp_path):
    """Runs the interpreter in a scratch folder, with the files given."""

    def run(*arguments, files=None, path=(), interpreter=sys.executable, **options):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        folders = [*(str(tmp_path / folder) for folder in path), str(Path(rushlight.__file__).parents[1])]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}
        command = [interpreter, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, **options)

    return run


@pytest.fixture
def launched(python):
    """Runs code under the launcher, and returns what it printed."""

    def run(code, **options):
        done = python(*LAUNCHER, "-c", textwrap.dedent(code), **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return run


def outcome(done):
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    "target", [("project/main.py",), ("-m", "project.main"), ("-c", "import project.main"), ("-OX", "utf8", "project")]
)
def test_a_program_sees_and_reports_what_it_does_under_plain_python(python, target):
    program = """
        import sys
        print(sys.argv, sys.path, __name__, sorted(globals()), sys.flags, input())
        raise KeyError("lost")
    """
    files = {"project/main.py": program, "project/__main__.py": program}
    arguments = (*target, "--help", "-I", "two words")

    plain = python(*arguments, files=files, input="typed")

    assert "typed" in plain.stdout
    assert outcome(python(*LAUNCHER, *arguments, input="typed")) == outcome(plain)


def test_exit_status_and_signals_reach_the_caller(python):
    assert python(*LAUNCHER, "-c", "raise SystemExit(7)").returncode == 7
    assert python(*LAUNCHER, "-c", "import signal; signal.raise_signal(signal.SIGTERM)").returncode == -signal.SIGTERM


@pytest.mark.parametrize("start", [("-O", "-m", "rushlight"), ("-Om", "rushlight"), ("-Omrushlight",)])
def test_the_interpreters_options_carry_over(python, start):
    assert python(*start, "run", "-c", "print(__debug__)").stdout == "False\n"


def test_an_option_that_would_let_pytorch_in_is_refused(python):
    done = python(*LAUNCHER, "-W", "ignore", "-uI", "-c", "print('ran')")
    assert (done.returncode, done.stdout) == (2, "")
    assert "-I" in done.stderr


def test_version_and_usage(python):
    assert python("-m", "rushlight", "--version").stdout.startswith(f"rushlight {rushlight.version.rushlight} ")
    done = python("-m", "rushlight", "walk")
    assert done.returncode == 2
    assert "unknown command 'walk'" in done.stderr


def test_torch_names_the_very_same_modules(launched):
    launched("""
        import torch.nn.functional as F, torch.utils._pytree, torch, rushlight, sys
        from torch.nn import init
        assert torch is rushlight and F is rushlight.nn.functional and init is sys.modules["rushlight.nn.init"]
        for module, name in (torch, "rushlight"), (F, "rushlight.nn.functional"):
            assert module.__name__ == module.__spec__.name == name
            assert type(module.__loader__).__name__ == "SourceFileLoader"
    """)


def test_classes_take_pytorchs_names_whenever_they_load(launched):
    printed = launched("""
        import inspect, pickle, rushlight
        early = rushlight.nn.Linear
        print(early.__module__)
        import torch
        print(early.__module__, torch.nn.Conv2d.__module__, type(torch.ones(1)).__module__, torch.dtype.__module__)
        assert b"rushlight" not in pickle.dumps(early(2, 2)) and "class Linear" in inspect.getsource(early)
    """)
    assert printed == [
        "rushlight.nn.modules.linear",
        "torch.nn.modules.linear",
        "torch.nn.modules.conv",
        "torch",
        "torch",
    ]


@pytest.mark.parametrize("first", ["", "import torch"])
def test_discovery_finds_the_api_level(launched, first):
    printed = launched(f"""
        {first}
        import importlib.metadata, importlib.util
        assert "rushlight" in importlib.util.find_spec("torch").origin
        print(importlib.metadata.version("torch"), next(iter(importlib.metadata.distributions())).name)
    """)
    assert printed == ["2.13.0", "torch"]


def test_nothing_is_imported_before_it_is_needed(launched):
    launched("""
        import sys
        assert "rushlight" not in sys.modules
        before = set(sys.modules)
        import torch
        torch.nn.Linear(4, 4)(torch.ones(4)).sum().backward()
        assert not {"numpy", "importlib.metadata"} & (set(sys.modules) - before)
    """)


def test_child_processes_get_the_alias(python):
    program = """
        import multiprocessing, subprocess, sys, rushlight
        rushlight.install()

        def name():
            import torch
            return torch.__name__

        if __name__ == "__main__":
            subprocess.run([sys.executable, "-c", "import torch; print(torch.__name__)"])
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(name))
    """
    assert outcome(python("main.py", files={"main.py": program})) == (0, "rushlight\nrushlight\n", "")


def test_an_existing_sitecustomize_still_runs(launched):
    code = "import sitecustomize, torch; print(sitecustomize.answer, torch.__name__)"
    assert launched(code, files={"site/sitecustomize.py": "answer = 42"}, path=["site"]) == ["42", "rushlight"]


def test_install_refuses_after_another_torch_is_imported(python):
    done = python("-c", "import torch, rushlight; rushlight.install()", files={"torch.py": ""})
    assert "PyTorch is already imported" in done.stderr


def test_what_we_lack_is_not_taken_from_another_torch(launched):
    files = {"site/torch/__init__.py": "", "site/torch/unheard_of.py": ""}
    code = """
        import importlib.util, torch
        assert importlib.util.find_spec("torch.unheard_of") is None
        assert not hasattr(torch, "auto") and not hasattr(torch.fx, "unheard_of")
    """
    launched(code, files=files, path=["site"])


def test_every_placeholder_imports_as_a_class_and_refuses_to_be_used(launched):
    launched("""
        import importlib
        from rushlight.compat.placeholders import INSTANTIABLE, PLACEHOLDERS, Placeholder

        for module, names in PLACEHOLDERS.items():
            for name in names.split():
                value = getattr(importlib.import_module(module), name)
                assert isinstance(value, type) and issubclass(value, Placeholder), f"{name} is real: unlist it"
                try:
                    value(1)
                except NotImplementedError as error:
                    assert f"{module}.{name}" in str(error)
                else:
                    assert name in INSTANTIABLE
    """)


def test_alias_serves_plain_python_and_lists_its_files_for_pip(python, tmp_path):
    venv.create(tmp_path / "env")
    own = {"interpreter": tmp_path / "env/bin/python"}
    code = """
import importlib.metadata as metadata
print(metadata.version("torch"), all(file.locate().is_file() for file in metadata.files("torch")))
import torch.nn
print(torch.__name__, torch.nn.Linear.__module__)
"""
    for _ in range(2):
        assert python("-m", "rushlight", "alias", **own).returncode == 0
        assert python("-c", code, **own).stdout.split() == ["2.13.0", "True", "rushlight", "torch.nn.modules.linear"]
    assert "jinja2" in python("-c", "import importlib.metadata as m; print(m.requires('torch'))", **own).stdout
    assert "--nproc-per-node" in python("--help", interpreter=tmp_path / "env/bin/torchrun").stdout

    done = python("-m", "rushlight", "alias", files={"other/torch.py": ""}, path=["other"], **own)
    assert done.returncode == 1
    assert "PyTorch is installed" in done.stderr


def test_check_lists_what_is_lacking_without_running_anything(python):
    program = """\
        import torch.nn.functional as F
        from torch import nn, unheard_of
        raise SystemExit(9)
        F.relu(nn.Linear(1, 1).weight), F.absent.deeper, other.torch.absent
        import torch.distributed.fsdp as fsdp; fsdp.fully_shard
        nn.assigned = 1
    """
    files = {"project/model.py": program, "project/.cache/old.py": "import torch.absent", "fine.py": "import torch"}
    assert outcome(python("-m", "rushlight", "check", "project", files=files)) == (
        1,
        "project/model.py:2: torch.unheard_of is missing\n"
        "project/model.py:4: torch.nn.functional.absent is missing\n"
        "project/model.py:5: torch.distributed.fsdp.fully_shard can be imported, but not used\n",
        "",
    )
    assert python("-m", "rushlight", "check", "fine.py").returncode == 0
    assert python("-m", "rushlight", "check", "nowhere").returncode == 2


def test_profile_prints_the_operators_of_the_program_once(python):
    code = """
import subprocess, sys, torch
torch.ones(4, 4).mm(torch.ones(4, 4))
subprocess.run([sys.executable, "-c", "import torch; torch.ones(1).exp()"])
"""
    report = python(*LAUNCHER, "--profile", "-c", code).stderr
    calls = {line.split()[0]: line.split()[-1] for line in report.splitlines() if "%" in line}
    assert (calls["ones"], calls["mm"], "exp" in calls) == ("2", "1", False)


def test_the_version_compares_as_a_version():
    version = rushlight.__version__
    assert isinstance(version, str)
    assert "2.8" < version <= "2.13"
    assert (2, 9) < version < (2, 13, 1)
    assert "2.13.0rc1" < version == "2.13.0"
    assert version != "nightly"
    assert {version: 1}["2.13.0"] == 1


def test_info_prints_what_a_bug_report_needs():
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "RUSHLIGHT_ISA": "baseline"}
    command = [sys.executable, "-m", "rushlight", "info"]
    lines = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.splitlines()
    facts = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    assert facts["Instruction set"] == "baseline"
    assert facts["Threads"].startswith("1,")
    assert facts["Back ends"].startswith("cpu")
    assert facts["Python"].startswith(sys.version.split()[0])
    assert "RUSHLIGHT_ISA=baseline" in facts["Environment"]
