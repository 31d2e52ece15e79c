"""The manual is complete. test_docs.py runs its examples."""

import doctest
import importlib
import inspect
import pkgutil
import re

import kernalign as ka
import pytest
from support import ROOT

# The reference repeats the names of what it checks, parity's are at the top level too, and
# tests/pytorch checks the functions that need PyTorch.
EXEMPT = {"reference", "parity", "torch"}
MODULES = [
    ka,
    *(
        importlib.import_module(f"kernalign.{module.name}")
        for module in pkgutil.iter_modules(ka.__path__)
        if not module.name.startswith("_") and module.name not in EXEMPT
    ),
]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if name != "__version__"
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_a_docstring_with_an_example(name):
    assert doctest.DocTestParser().get_examples(PUBLIC[name].__doc__ or "")


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isclass(PUBLIC[name])])
def test_the_methods_of_a_public_class_have_docstrings(name):
    ours = [base for base in PUBLIC[name].__mro__ if base.__module__.startswith("kernalign")]
    members = {key: getattr(PUBLIC[name], key) for base in ours for key in vars(base)}
    assert not [
        key
        for key, member in members.items()
        if not key.startswith("_")
        and (inspect.isroutine(member) or isinstance(member, property))
        and not inspect.getdoc(member)
    ]


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"^::: (\S+)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE)
    assert not set(PUBLIC) - set(listed)


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text("utf-8"))
    assert {page.name for page in (ROOT / "docs").glob("*.md")} <= {"index.md", *linked}
