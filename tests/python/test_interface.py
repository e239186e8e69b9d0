"""The public interface is what tests/interface lists. Running this file rewrites the lists."""

import ast
import re
import subprocess

import pytest
from conftest import BUILD, ROOT

LISTS = ROOT / "tests/interface"
PACKAGE = ROOT / "python/ingot"
COMMANDS = ["", "check", "compare", "inspect", "simplify", "verify"]
# Only ingot makes these, so how it does that is its own business.
RESULTS = ("CompiledModule", "DeviceArray", "Engine", "Function", "PreparedModel")


def output_of(*command):
    return subprocess.check_output(command, text=True)


def exports(library):
    lines = output_of("nm", "--dynamic", "--defined-only", BUILD / library).splitlines()
    # AddressSanitizer adds symbols of its own.
    return sorted(name for *_, name in map(str.split, lines) if not name.startswith("__"))


def symbols():
    libraries = ["libingot.so", "libingot_ort.so", "python/ingot/_native.abi3.so"]
    return [f"{path.split('/')[-1]} {name}" for path in libraries for name in exports(path)]


def declarations():
    """The headers' statements, with no comments and each on one line."""
    for header in sorted((ROOT / "include/ingot").glob("*.h")):
        text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
        text = re.sub(r'^(#.*|extern "C" \{|\})$', "", text, flags=re.MULTILINE)
        for statement in re.findall(r"(?:[^;{]|\{[^}]*\})+;", text):
            yield f"{header.name}: {' '.join(statement.split())}"


def flags():
    takers = {}
    for command in COMMANDS:
        text = output_of(BUILD / "ingot", *command.split(), "--help")
        for names in re.findall(r"^  (-[\w-]+(?:,\s+-[\w-]+)*)", text, re.MULTILINE):
            for name in re.split(r",\s+", names):
                takers.setdefault(name, []).append(command)
    return [" ".join([name, *filter(None, takers[name])]) for name in sorted(takers)]


# ---- Python, from its source, since the integrations import frameworks that may be absent ----


def statements(module):
    return ast.parse((PACKAGE / f"{module}.py").read_text()).body


def definition(module, name):
    """None for a name that is a module."""
    for statement in statements(module):
        if getattr(statement, "name", None) == name:
            return statement
        if isinstance(statement, ast.ImportFrom) and name in [a.name for a in statement.names]:
            return statement.module and definition(statement.module, name)
    raise AssertionError(f"{module} does not define {name}")


def describe(name, node):
    *_, owner, own = name.split(".")
    if (own.startswith("_") and not own.endswith("__")) or (own == "__init__" and owner in RESULTS):
        return
    if isinstance(node, ast.FunctionDef):
        for argument in ast.walk(node.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        yield f"{name}({ast.unparse(node.args)})"
        return
    yield name
    for member in node.body if isinstance(node, ast.ClassDef) else ():
        if isinstance(member, ast.FunctionDef):
            yield from describe(f"{name}.{member.name}", member)
        elif isinstance(member, ast.AnnAssign | ast.Assign):
            target = member.targets[0] if isinstance(member, ast.Assign) else member.target
            yield from describe(f"{name}.{target.id}", None)


def python_names():
    for module in ["__init__", *sorted(path.stem for path in PACKAGE.glob("[a-z]*.py"))]:
        prefix = "ingot" if module == "__init__" else f"ingot.{module}"
        (names,) = (s.value for s in statements(module) if ast.unparse(s).startswith("__all__ ="))
        for name in ast.literal_eval(names):
            yield from describe(f"{prefix}.{name}", definition(module, name))


INTERFACES = [symbols, declarations, flags, python_names]


@pytest.mark.parametrize("interface", INTERFACES)
def test_the_interface_is_as_listed(interface):
    listed = (LISTS / f"{interface.__name__}.txt").read_text().splitlines()
    assert list(interface()) == listed, "if the change is meant, run `make interface`"


def test_the_library_exports_just_what_its_headers_declare():
    declared = re.findall(r"IG_API [^(]*?(\w+)\(", "\n".join(declarations()))
    declared.remove("ig_plugin_operator_at")  # which a plugin defines
    assert exports("libingot.so") == sorted(declared)


if __name__ == "__main__":
    for lister in INTERFACES:
        (LISTS / f"{lister.__name__}.txt").write_text("".join(f"{line}\n" for line in lister()))
