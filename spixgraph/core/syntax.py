"""A function's syntax tree, which unlike its bytecode is the same in every version of Python."""

import __future__

import ast
import linecache
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, pairwise
from types import CodeType
from typing import Any

_IDLE_FIELDS = ("annotation", "returns", "type_comment", "kind", "ctx")


@lru_cache(maxsize=1024)  # Also so that the answer outlives an edit of the file.
def syntax_of(code: CodeType) -> Any:
    """Its arguments and body as JSON values, or None if no source at hand compiles to this very code."""
    linecache.checkcache(code.co_filename)
    sources = ["".join(linecache.getlines(code.co_filename))]
    if code.co_filename == "<string>":
        sources += [text for flag, text in pairwise(sys.orig_argv) if flag == "-c"]
    for source in sources:
        try:
            with warnings.catch_warnings(action="ignore"):  # The user has seen them once.
                node = _find(ast.parse(source), code)
        except (SyntaxError, ValueError):
            continue
        if node is not None:
            documented = not isinstance(node, ast.Lambda) and ast.get_docstring(node) is not None
            return _plain([node.args, node.body[1:] if documented else node.body])
    return None


def _find(file: ast.Module, code: CodeType) -> Any:
    for statement in file.body:
        nodes = [node for node in ast.walk(statement) if _starts_like(node, code)]
        # A notebook compiles each statement alone, which gives other bytecode.
        for module in (ast.Module([statement], []), file) if nodes else ():
            if _compiles_to(module, code):
                needed = (node for node in reversed(nodes) if _is_needed(node, module, code))
                if node := next(needed, None):
                    return node
    return None


def _starts_like(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return node.name == code.co_name and (*node.decorator_list, node)[0].lineno == code.co_firstlineno
    return isinstance(node, ast.Lambda) and code.co_name == "<lambda>" and node.lineno == code.co_firstlineno


def _is_needed(node: ast.AST, module: ast.Module, code: CodeType) -> bool:
    """Tells the lambdas of one line apart: without the right one's body, the code is gone."""
    if not isinstance(node, ast.Lambda):
        return True
    body, node.body = node.body, ast.copy_location(ast.Constant(...), node.body)
    needed = not _compiles_to(module, code)
    node.body = body
    return needed


def _compiles_to(module: ast.Module, code: CodeType) -> bool:
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        return code in _nested(compile(module, code.co_filename, "exec", flags, dont_inherit=True))
    except SyntaxError:
        return False


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _plain(node: Any) -> Any:
    """Empty fields are left out, because each version of Python adds some."""
    if isinstance(node, list):
        return [_plain(each) for each in node]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # Versions cut the text of an f-string in different places.
        pieces: list[Any] = []
        for is_text, values in groupby(node.values, lambda each: isinstance(each, ast.Constant)):
            run = list(values)
            pieces += ["".join(map(ast.literal_eval, run))] if is_text else _plain(run)
        return ["f", *filter(None, pieces)]
    if isinstance(node, ast.AST):
        fields = {name: _plain(value) for name, value in ast.iter_fields(node) if name not in _IDLE_FIELDS}
        return [type(node).__name__, {name: value for name, value in fields.items() if value not in (None, [])}]
    return node
