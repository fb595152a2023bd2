"""The blocks of a page that are marked `python` or `sh` run in order, in one folder. Those marked `py` only compile."""

import importlib
import inspect
import os
import re
import sys
from pathlib import Path

import pytest

from tests.support.files import run

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs_and_the_links_lead_somewhere(page, tmp_path, monkeypatch):
    text, program = page.read_text(), []
    for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", text):
        assert (page.parent / target).exists(), target
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "py":
            compile(code, page.name, "exec")
        elif language == "python":
            program.append(code)
        elif language == "sh":
            program.append(f"import subprocess; subprocess.run(['sh', '-ec', {code!r}], check=True)\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    run("".join(program), names=False)


@pytest.mark.parametrize("name", ["", ".tf", ".torch", ".jax", ".keras", ".ray"])
def test_every_public_name_has_a_docstring(name):
    module = importlib.import_module(f"tfrush{name}")
    for public in (getattr(module, each) for each in module.__all__ if each[0] != "_"):
        members = [value for each, value in vars(public).items() if each[0] != "_"] if inspect.isclass(public) else []
        for own in [public, *(value for value in members if inspect.isfunction(value) or isinstance(value, property))]:
            assert own.__doc__, own


def test_the_import_needs_numpy_alone():
    code = """
        import sys, numpy
        before = set(sys.modules)
        import tfrush
        print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"numpy"})
    """
    assert run(code, names=False) == "{'tfrush'}"
