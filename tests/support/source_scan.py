"""Reads the project's source, to find what it imports and which private names of libraries it uses."""

import ast
import dis
import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, get_origin

ROOT = Path(__file__).parents[2]
PRODUCT_PACKAGES = ("audit", "mcpcenter")
# Any member of these libraries' classes is tracked, since a subclass whose hook is no longer called fails silently.
FRAGILE_LIBRARIES = ("allauth", "mcp", "uvicorn")
# Django and the standard library document these as public, in spite of their underscore.
DOCUMENTED_NAMES = {"_meta", "_state", "_default_manager", "_base_manager", "_replace", "_fields", "_asdict", "_exit"}


class Use(NamedTuple):
    """Names one place where the product relies on a private name."""

    name: str  # A full dotted path for an import, and otherwise the name of an attribute or parameter.
    library: str  # It is empty where the source does not show whose name it is.
    file: str

    def matches(self, path: str) -> bool:
        return path.startswith(self.library) and f".{path}".endswith(f".{self.name}")


@cache
def parse_files(*folders: str) -> dict[Path, list[ast.AST]]:
    """Return all syntax nodes of each Python file in these folders, by the file's path from the project's root."""
    files = (file for folder in folders for file in (ROOT / folder).rglob("*.py") if "node_modules" not in file.parts)
    return {file.relative_to(ROOT): list(ast.walk(ast.parse(file.read_bytes()))) for file in files}


def list_imports(nodes: list[ast.AST]) -> Iterator[tuple[str, str]]:
    """Yield the dotted path of each absolute import, and the name that it binds."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name, alias.asname or alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ((f"{node.module}.{alias.name}", alias.asname or alias.name) for alias in node.names)


def find_private_uses() -> set[Use]:
    """Return every use of a private name that the product does not itself define."""
    files = parse_files(*PRODUCT_PACKAGES)
    defined_anywhere = set().union(*map(_find_defined_names, files.values()))
    members_by_class = {
        (_get_module_name(file), node.name): _find_member_names(node)
        for file, nodes in files.items()
        for node in nodes
        if isinstance(node, ast.ClassDef)
    }
    uses = set()
    for file, nodes in files.items():
        found = [
            *find_private_imports(nodes),
            *find_private_accesses(nodes, defined_anywhere),
            *_find_inherited_members(file, nodes, members_by_class),
        ]
        uses |= {Use(name, library, str(file)) for name, library in found if name not in DOCUMENTED_NAMES}
    return uses


def find_private_imports(nodes: list[ast.AST]) -> Iterator[tuple[str, str]]:
    """Yield each import from a private or `internal` part of a library, and each attribute that is read from one."""
    paths = {}
    for path, bound_name in list_imports(nodes):
        library, *parts = path.split(".")
        if library not in PRODUCT_PACKAGES and any(_is_private(part) or part == "internal" for part in parts):
            paths[bound_name] = path
            yield path, library
    for node in nodes:
        if paths and isinstance(node, ast.Attribute) and (path := paths.get(ast.unparse(node.value))):
            yield f"{path}.{node.attr}", path.partition(".")[0]


def find_private_accesses(nodes: list[ast.AST], defined_anywhere: set[str]) -> Iterator[tuple[str, str]]:
    """Yield each private attribute or keyword that is not the product's own.

    On `self`, that is one which no file defines. On any other object, it is one which this file does not define.
    """
    defined_here = _find_defined_names(nodes)
    for node in nodes:
        own_names = defined_here
        match node:
            case ast.Attribute(attr=name):
                if _is_on_self(node):
                    own_names = defined_anywhere
            case ast.Call(func=ast.Name("getattr" | "setattr" | "hasattr"), args=[_, ast.Constant(str(name)), *_]):
                pass
            case ast.keyword(arg=str(name)):
                pass
            case ast.arguments(kwonlyargs=parameters):  # An override must accept what the library passes to it.
                yield from ((parameter.arg, "") for parameter in parameters if _is_private(parameter.arg))
                continue
            case _:
                continue
        if _is_private(name) and name not in own_names:
            yield name, ""


def exists(path: str) -> bool:
    """Return whether a dotted path names a module, an attribute, an instance's attribute or a function's parameter."""
    parent_path, _, name = path.rpartition(".")
    try:
        pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        try:
            parent = pkgutil.resolve_name(parent_path)
        except (ImportError, AttributeError):
            return False
        if inspect.isclass(parent):
            return any(name in _list_class_members(base) for base in parent.__mro__)
        return inspect.isfunction(parent) and name in inspect.signature(parent).parameters
    return True


def _find_inherited_members(
    file: Path, nodes: list[ast.AST], members_by_class: dict[tuple[str, str], set[str]]
) -> Iterator[tuple[str, str]]:
    """Yield each tracked member of a library's class that a class in this file, or its mixins, uses or overrides."""
    for node in nodes:
        if not isinstance(node, ast.ClassDef):
            continue
        ancestors = _list_ancestors(file, node)
        names = _find_member_names(node)
        for ancestor in ancestors:
            names |= members_by_class.get((ancestor.__module__, ancestor.__name__), set())
        for ancestor in ancestors:
            library = ancestor.__module__.partition(".")[0]
            if library in PRODUCT_PACKAGES:
                continue
            for name in names & _list_class_members(ancestor):
                if _is_private(name) or (library in FRAGILE_LIBRARIES and not name.startswith("__")):
                    yield name, library


def _list_ancestors(file: Path, node: ast.ClassDef) -> list[type]:
    ancestors = []
    for expression in node.bases:
        module = importlib.import_module(_get_module_name(file))
        with suppress(NameError):  # The base is a local variable.
            base = eval(ast.unparse(expression), vars(module))
            ancestors += getattr(get_origin(base) or base, "__mro__", ())
    return ancestors


@cache
def _list_class_members(cls: type) -> set[str]:
    """Return the names that a class itself defines, with those that its methods assign to an instance."""
    names = set(vars(cls)) | set(inspect.get_annotations(cls))
    for function in filter(inspect.isfunction, vars(cls).values()):
        instructions = dis.get_instructions(inspect.unwrap(function))
        names |= {instruction.argval for instruction in instructions if instruction.opname == "STORE_ATTR"}
    return names


def _find_member_names(definition: ast.ClassDef) -> set[str]:
    """Return the names that a class's body defines, and those that it uses on `self`."""
    names = {node.attr for node in ast.walk(definition) if isinstance(node, ast.Attribute) and _is_on_self(node)}
    for statement in definition.body:
        match statement:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                names.add(name)
            case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
                names.add(name)
    return names


def _find_defined_names(nodes: list[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
            case ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
            case ast.Attribute(attr=name, ctx=ast.Store()) if _is_on_self(node):
                names.add(name)
    return names


def _is_on_self(node: ast.Attribute) -> bool:
    match node.value:
        case ast.Name("self" | "cls") | ast.Call(func=ast.Name("super")):
            return True
    return False


def _is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("__")


def _get_module_name(file: Path) -> str:
    return ".".join(file.with_suffix("").parts).removesuffix(".__init__")
