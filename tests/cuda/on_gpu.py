"""Builds Rushlight and runs every check that needs a GPU, with no network and within a time limit. See docs/gpu.md.

It uses the packages of the Python that runs it, and those of the kit that `./dev gpu-kit` makes.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK, KIT = ROOT / "build/gpu", ROOT / "gpu-kit"
SHARED = next((folder for folder in (KIT / "shared", ROOT.parent / "shared") if folder.is_dir()), None)
CORES = len(os.sched_getaffinity(0))
STEPS = ("tests", "sanitizer", "views", "opdb", "yardstick")
SPEEDUPS = {"overhead": 2, "kernels": 1, "models": 1.2}
OPDB_PERCENT = 95
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
LAUNCHER = [sys.executable, "-m", "rushlight", "run"]


class Job:
    """A command that runs in the background, with its output in a log."""

    logs = WORK / "logs"

    def __init__(self, name, command, **variables):
        self.name, self.log = name, self.logs / f"{name}.log"
        with self.log.open("w") as output:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=ROOT,
                env=os.environ | variables,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def finish(self, deadline):
        """Whether it succeeds by the deadline, at which it is stopped."""
        try:
            return self.process.wait(max(deadline - time.monotonic(), 0)) == 0
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            with self.log.open("a") as output:
                print("\nstopped at the time limit", file=output)
            return False

    def report(self, deadline):
        passed = self.finish(deadline)
        lines = self.log.read_text(errors="replace").splitlines()[-1 if passed else -15 :]
        return announce(self.name, passed, "\n    ".join(lines))


def announce(name, passed, details):
    print(f"{'passed' if passed else 'FAILED'} {name}: {details}", flush=True)
    return passed


def install_kit():
    site = WORK / "site"
    if (wheels := sorted(KIT.glob("*.whl"))) and not site.is_dir():
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--target", site]
        subprocess.run([*pip, *wheels], check=True)
    os.environ["PYTHONPATH"] = f"{ROOT / 'python'}:{site}"
    os.environ["PYTHONUNBUFFERED"] = "1"
    os.environ.setdefault("RUSHLIGHT_CACHE_DIR", str(WORK / "kernels"))


def build(deadline):
    configure = ["-S", ".", "-B", WORK, "-G", "Ninja", "-DRUSH_PYTHON=ON", f"-DPython_EXECUTABLE={sys.executable}"]
    return (
        Job("configure", ["cmake", *configure]).report(deadline)
        and Job("build", ["cmake", "--build", WORK]).report(deadline)
        and Job("install", ["cmake", "--install", WORK, "--component", "python", "--prefix", "python"]).report(deadline)
    )


def opdb(*arguments):
    return [sys.executable, SHARED / "conformance/opdb.py", "--cache", WORK / "opdb", *arguments]


def score_operators(deadline):
    """The scoreboard starts a process, and so a CUDA context, for each operator. Several must run at once."""
    names = sorted(re.escape(path.stem) for path in WORK.glob("opdb/*/*.pickle"))
    shards = [f"^({'|'.join(names[first::CORES])})$" for first in range(CORES)]
    jobs = [Job(f"opdb-{i}", opdb("--device", "cuda", "-v", "--only", shard)) for i, shard in enumerate(shards)]
    have_finished = [job.finish(deadline) for job in jobs]
    passed, total, text = Counter(), Counter(), ""
    for job in jobs:
        text += job.log.read_text()
        job.log.unlink()
    (Job.logs / "opdb.log").write_text(text)
    for check, good, count in re.findall(r"(\w+) (\d+)/(\d+) \(", text):
        passed[check] += int(good)
        total[check] += int(count)
    is_enough = all(have_finished) and all(100 * passed[check] >= OPDB_PERCENT * total[check] for check in total)
    scores = ", ".join(f"{check} {passed[check]}/{total[check]}" for check in total)
    return announce("opdb", is_enough, f"{scores} in {sum(have_finished)} of {len(jobs)} parts")


def sanitizer():
    """The tests of large and odd shapes, with each tensor in an allocation of its own."""
    skipped = "samples or runtime or standin or 2_to_the_32"
    tool = ["compute-sanitizer", "--error-exitcode", "1", "--report-api-errors", "no", "--target-processes", "all"]
    command = [*tool, *PYTEST, "-n", max(CORES // 4, 1), "tests/cuda", "-k", f"not ({skipped})"]
    return Job("sanitizer", command, RUSHLIGHT_CUDA_CHECK_MEMORY="1")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", help=f"any of {', '.join(STEPS)}; by default all")
    parser.add_argument("--seconds", type=float, default=580, help="the time limit, with the build")
    parser.add_argument("--logs", type=Path, default=Job.logs, help="the folder for the steps' output")
    options = parser.parse_args()
    steps = set(options.steps or STEPS)
    if not steps <= set(STEPS):
        parser.error(f"the steps are {', '.join(STEPS)}")
    end = time.monotonic() + options.seconds
    Job.logs = options.logs.resolve()
    Job.logs.mkdir(parents=True, exist_ok=True)
    WORK.mkdir(parents=True, exist_ok=True)
    install_kit()

    outcomes = []
    if SHARED is None and (needy := steps & {"views", "opdb", "yardstick"}):
        outcomes.append(announce(", ".join(sorted(needy)), False, "there is no shared folder: see ./dev gpu-kit"))
        steps -= needy
    if "sanitizer" in steps and not shutil.which("compute-sanitizer"):
        outcomes.append(announce("sanitizer", False, "compute-sanitizer is not on the PATH"))
        steps.remove("sanitizer")
    # Recording PyTorch's answers needs no Rushlight, so it goes on beside the build.
    recording = "opdb" in steps and Job("recording", opdb("--subject", "torch", "--only", "^abs$"))
    describe = "import rushlight as torch; print(torch.cuda.get_device_properties())"
    if not build(end) or not Job("device", [sys.executable, "-c", describe]).report(end):
        if recording:
            recording.finish(0)
        sys.exit(1)

    # The yardstick must have the GPU to itself, and gets the last third of the time.
    checks_end = end - options.seconds / 3 if "yardstick" in steps and len(steps) > 1 else end
    jobs = []
    if "tests" in steps:
        # One test fills the GPU's memory, so its file runs alone, first.
        alone = Job("runtime", [*PYTEST, "tests/cuda/test_cuda_runtime.py"])
        outcomes.append(alone.report(checks_end))
        jobs.append(Job("tests", [*PYTEST, "-n", max(CORES // 2, 1), "tests/cuda", "-k", "not test_cuda_runtime"]))
    if "sanitizer" in steps:
        jobs.append(sanitizer())
    if "views" in steps:
        jobs.append(Job("views", [*LAUNCHER, *PYTEST[1:], SHARED / "conformance/test_view_ops.py", "-k", "cuda"]))
    if recording:
        outcomes.append(recording.report(checks_end) and score_operators(checks_end))
    outcomes += [job.report(checks_end) for job in jobs]
    for group, speedup in SPEEDUPS.items() if "yardstick" in steps else ():
        command = [sys.executable, SHARED / "yardstick/yardstick.py", group, "--device", "cuda", "--pairs", 3]
        outcomes.append(Job(group, [*command, "--need", speedup]).report(end))
    print(f"The logs are in {Job.logs}")
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
