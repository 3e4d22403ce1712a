"""Projects that are installed, and dependencies that differ at the ref. These use real installers."""

import csv
import shutil
import subprocess
import sys
import zipfile

import pytest
import uv

from tests.against.test_sessions import values

BACKENDS = {"hatchling": "hatchling.build", "setuptools": "setuptools.build_meta"}
PROBES = """import importlib.metadata, importlib.resources, importlib.util, subprocess
if n == 0:
    def child(*command, **options):
        return subprocess.run(command, capture_output=True, text=True, **options).stdout
    code = "import support; print(support.answer(30))"
    tell(
        importlib.metadata.version("support"),
        importlib.resources.files("support").joinpath("limit.txt").read_text(),
        importlib.util.find_spec("support.only_on_branch") is not None,
        child(sys.executable, "-IB", "-c", code, env={}).strip(),
        child("python", "-P", "-c", code).strip(),
        child("support-limit").strip(),
    )
return support.answer(n)"""


def project(backend, version, name="support", more=""):
    data = '[tool.setuptools.package-data]\n"*" = ["*.txt"]\n' * (backend == "setuptools")
    return (
        f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{BACKENDS[backend]}"\n'
        f'[project]\nname = "{name}"\nversion = "{version}"\n{more}\n{data}'
    )


@pytest.mark.parametrize(
    ("backend", "home", "layout", "install", "installer"),
    [
        ("hatchling", ".", "src", ["-e"], "uv"),
        ("setuptools", ".", ".", ["-e"], "pip"),
        ("setuptools", "packages/app", "src", [], "uv"),
        ("hatchling", ".", ".", [], "pip"),
    ],
)
def test_everything_comes_from_the_ref_and_the_users_set_up_is_unchanged(
    repo, backend, home, layout, install, installer
):
    def write(version, limit):
        script = 'scripts = {support-limit = "support.cli:main"}'
        only = '[tool.setuptools]\npackages = ["support"]\n' * (backend == "setuptools" and layout == ".")
        repo.write(f"{home}/pyproject.toml", project(backend, version, more=f"{script}\n{only}"))
        repo.app(package, limit).write(f"{package}/cli.py", f"def main(): print({limit})")

    package = f"{home}/{layout}/support"
    shutil.rmtree(repo.path / "support")
    repo.write("pyproject.toml", "").task(PROBES, study="max_seeds=1")
    write("1.0", 40)
    repo.branch().write(f"{package}/only_on_branch.py", "")
    write("2.0", 20)
    repo.environment().install(*install, f"./{home}", installer=installer)
    before = repo.snapshot()
    outcome = repo.run_installed(PYTHONDONTWRITEBYTECODE="1", UV_PROJECT_ENVIRONMENT=str(repo.path / ".venv"))
    assert values(outcome.red()) == (1, 0.5)
    assert sorted(repo.lab.told()) == ["1.0 40 False True True 40", "2.0 20 True False False 20"]
    assert any(
        name.endswith("support/limit.txt") for name in outcome.report["studies"][0]["changes"]["system"]
    )
    assert repo.snapshot() == before
    if not install:
        repo.app(package, 10).run_installed().red(
            "the installed support is stale", "limit.txt", "pip install -e"
        )


def test_a_wheel_of_a_project_with_only_a_setup_py_is_the_projects_own(repo):
    shutil.rmtree(repo.path / "support")
    setup = "import setuptools\nsetuptools.setup(name='other-name', package_data={'': ['*.txt']})"
    repo.write("pyproject.toml", "").write("setup.py", setup).write(".gitignore", ".venv\n*.egg-info")
    repo.app("src/support").branch().app("src/support", 20)
    build = [uv.find_uv_bin(), "build", "-q", "--wheel", "-o", repo.lab.scratch]
    subprocess.run(build, cwd=repo.path, check=True)
    repo.environment().install(next(repo.lab.scratch.glob("*.whl")))
    assert values(repo.run_installed().red()) == (1, 0.5)
    repo.app("src/support", 10).run_installed().red("is stale")  # though build/ still has what was installed


def wheel(folder, name, version, code, requires=()):
    folder.mkdir(exist_ok=True)
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        f"{name}/__init__.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as file:
        for path, text in files.items():
            file.writestr(path, text)


LISTS = {
    "deps/prod.txt": "limits==%s  # pinned\n",
    "uv.lock": '[[package]]\nname = "limits"\nversion = "%s"\nsource = { registry = "wheels" }\n',
    "pyproject.toml": "[tool.pytest.ini_options]\npythonpath = ['.']\n"
    "[project]\nname = 'x'\ndependencies = ['limits==%s']",
}


@pytest.mark.parametrize("name", LISTS)
def test_a_librarys_upgrade_is_gated_like_any_change(repo, name):
    wheels = repo.lab.scratch / "wheels"
    wheel(wheels, "limits", "1.0", "from helper import LIMIT", ["helper"])
    wheel(wheels, "limits", "2.0", "LIMIT = 20")
    wheel(wheels, "helper", "1.0", "LIMIT = 40")
    repo.write("support/__init__.py", "import limits\ndef answer(n): return n < limits.LIMIT")
    repo.write("evals/requirements.txt", "-r ../deps/prod.txt")
    repo.write(name, LISTS[name] % "1.0").branch().write(name, LISTS[name] % "2.0").environment()
    env = {"PIP_FIND_LINKS": str(wheels), "UV_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    repo.install(wheels / "limits-1.0-py3-none-any.whl", wheels / "helper-1.0-py3-none-any.whl")
    repo.run_installed(**env).red("the installed limits 1.0 is stale")
    repo.install(wheels / "limits-2.0-py3-none-any.whl")
    before = repo.snapshot()
    assert values(repo.run_installed(**env).red("dependencies: limits 1.0 → 2.0")) == (1, 0.5)
    assert repo.snapshot() == before


def test_dependencies_that_cannot_be_had_are_named(repo):
    repo.write("requirements.txt", "orjson==2.0.0").branch().write("requirements.txt", "")
    repo.run(UV_OFFLINE=1).red("the ref's dependencies could not be installed", "orjson")
    repo.write("environment.yml", "name: new").run().red("environment.yml changed", "depends=")


def test_a_real_regression_in_inflect(repo, data):
    """The releases 4.0.0 and 4.1.0, whose build takes its version from git."""
    for version in ("4.0.0", "4.1.0"):
        fetch = ["download", "-q", "--no-deps", "--only-binary=:all:", f"inflect=={version}"]
        subprocess.run([sys.executable, "-m", "pip", *fetch, "-d", repo.lab.scratch], check=True)
    shutil.rmtree(repo.path / "support")
    scm = '[build-system]\nrequires = ["setuptools", "setuptools-scm"]\n[tool.setuptools_scm]\n'
    repo.write(
        "pyproject.toml",
        scm
        + '[project]\nname = "inflect"\ndynamic = ["version"]\n[tool.setuptools]\npy-modules = ["inflect"]',
    )
    task = "return inflect.engine().plural_noun(case['singular'].title()).lower() in case['plurals']"
    repo.study(
        "import inflect\n"
        "study = ablate.Study('plurals', baseline=ablate.at('main'), gate=ablate.no_regression())\n"
        f"@study.task({str(data / 'inflect/cases.jsonl')!r})\ndef test_plural(case): {task}"
    )

    def release(version):
        with zipfile.ZipFile(next(repo.lab.scratch.glob(f"inflect-{version}-*.whl"))) as file:
            file.extract("inflect.py", repo.path)
        repo.commit().lab.git("tag", f"v{version}")

    release("4.0.0")
    repo.lab.git("checkout", "-b", "change")
    release("4.1.0")
    outcome = (
        repo.environment()
        .install("-e", ".")
        .install("importlib_metadata", "zipp")
        .run_installed()
        .red("inflect.py")
    )
    assert outcome.verdicts == ["fail"]
    scores = {(t["case"], t["strategy"]): t["score"] for t in repo.lab.trials() if t["seed"] == 0}
    with (data / "inflect/expected.csv").open(encoding="utf-8") as file:
        sides = {"main": "main", "branch": "current"}
        assert scores == {
            (r["id"], sides[side]): int(r[side]) for r in csv.DictReader(file) for side in sides
        }
