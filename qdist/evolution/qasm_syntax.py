"""The grammar of OpenQASM 2, and of the unitary part of OpenQASM 3. No part of a file ever reaches Python's parser."""

import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.schema.terms import NUMBER

_TOKEN = re.compile(
    rf'(\s+|//[^\n]*|/\*.*?\*/)|{NUMBER}|[^\W\d]\w*|\$\d+|"[^"\n]*"|\'[^\'\n]*\'|->|\*\*|/\*|.', re.DOTALL
)
_END = "the end of the file"
_SUMS = {"+": operator.add, "-": operator.sub}
_PRODUCTS = {"*": operator.mul, "/": operator.truediv, "%": operator.mod}
_FUNCTIONS = {name: getattr(np, name) for name in ("sin", "cos", "tan", "exp", "log", "sqrt", "floor")}
_FUNCTIONS |= {"ln": np.log} | {f"{a}{f}": getattr(np, f"arc{f}") for a in ("a", "arc") for f in ("sin", "cos", "tan")}
_NUMERIC = ("float", "angle", "int", "uint")
_NOT_UNITARY = ("if", "while", "switch", "def", "defcal", "cal", "opaque", "delay", "box", "let", "array", "pow")

Expression = np.float64 | str | tuple[Any, ...]
"""A number, a name, or a function and its arguments."""


@dataclass(frozen=True)
class Operand:
    name: str
    index: Expression | None


@dataclass(frozen=True)
class Statement:
    kind: str
    """qubit, input, const, gate, for, measure, reset or call."""
    line: int
    name: str = ""
    values: tuple[Expression, ...] = ()
    operands: tuple[Operand, ...] = ()
    modifiers: tuple[str, ...] = ()
    body: tuple["Statement", ...] = ()


def fault(source: str, line: int, problem: str) -> QdistError:
    return QdistError(f"{source}, line {line}: {problem}.")


def parse(text: str, source: str) -> tuple[Statement, ...]:
    parser = _Parser(text, source)
    try:
        return parser.block(_END)
    except RecursionError:
        raise fault(source, parser.line, "this is nested too deeply; simplify it") from None


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for match in _TOKEN.finditer(text):
        if not match[1]:
            yield match[0], line
        if match[0] == "/*":  # it is never closed
            break
        line += match[0].count("\n")
    while True:
        yield _END, line


class _Parser:
    def __init__(self, text: str, source: str) -> None:
        self.source, self._tokens = source, _tokens(text)
        self.token, self.line = next(self._tokens)

    def take(self) -> str:
        taken, (self.token, self.line) = self.token, next(self._tokens)
        return taken

    def accept(self, *tokens: str) -> str:
        return self.take() if self.token in tokens else ""

    def unexpected(self, wanted: str) -> QdistError:
        found = _END if self.token == _END else f"{self.token!r:.40}"
        return fault(self.source, self.line, f"expected {wanted}, and found {found}; mend this line or the one before")

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(repr(token))

    def name(self) -> str:
        if not self.token.isidentifier():
            raise self.unexpected("a name")
        return self.take()

    def several[T](self, item: Callable[[], T], end: str) -> tuple[T, ...]:
        """Between commas, up to and with `end`."""
        items = [] if self.token == end else [item()]
        while self.accept(","):
            items.append(item())
        self.expect(end)
        return tuple(items)

    def block(self, end: str) -> tuple[Statement, ...]:
        statements: list[Statement] = []
        while not self.accept(end):
            statements += self.statement()
        return tuple(statements)

    def statement(self) -> list[Statement]:
        """None for what leaves the state as it is."""
        line = self.line
        if self.accept(";"):
            return []
        match word := self.name():
            case "OPENQASM":
                if not re.fullmatch(r"[23](\.\d+)?", self.token):
                    raise self.unexpected("the version 2 or 3")
                self.take()
            case "include":
                if self.take()[1:-1] not in ("qelib1.inc", "stdgates.inc"):
                    raise fault(self.source, line, "only qelib1.inc and stdgates.inc can be included; paste others in")
            case "qreg" | "creg" | "qubit" | "bit":
                size, name = self.index(), self.name()
                size = self.index() if size is None else size
                if self.accept("="):
                    return self.measurement(line, is_assigned=True)
                self.expect(";")
                return [Statement("qubit", line, operands=(Operand(name, size),))] if word[0] == "q" else []
            case "input" | "const":
                self.numeric_type()
                name, values = self.name(), []
                if word == "const":
                    self.expect("=")
                    values.append(self.expression())
                self.expect(";")
                return [Statement(word, line, name, tuple(values))]
            case "gate":
                name, angles = self.name(), self.several(self.name, ")") if self.accept("(") else ()
                qubits = tuple(Operand(qubit, None) for qubit in self.several(self.name, "{"))
                return [Statement(word, line, name, angles, qubits, body=self.block("}"))]
            case "for":
                return [self.loop(line)]
            case "measure":
                return self.measurement(line, is_assigned=False)
            case "reset" | "barrier":
                operands = self.several(self.operand, ";")
                return [Statement(word, line, operands=operands)] if word == "reset" else []
            case _ if self.token in ("[", "="):
                self.index()
                self.expect("=")
                return self.measurement(line, is_assigned=True)
            case _:
                return [self.call(word, line)]
        self.expect(";")
        return []

    def numeric_type(self) -> None:
        if not self.accept(*_NUMERIC):
            raise self.unexpected("float, angle or int")
        self.index()

    def loop(self, line: int) -> Statement:
        if self.token in _NUMERIC:
            self.numeric_type()
        name = self.name()
        self.expect("in")
        self.expect("[")
        bounds = [self.expression()]
        self.expect(":")
        bounds.append(self.expression())
        bounds = [*bounds, self.expression()] if self.accept(":") else [bounds[0], np.float64(1), bounds[1]]
        self.expect("]")
        body = self.block("}") if self.accept("{") else tuple(self.statement())
        return Statement("for", line, name, tuple(bounds), body=body)

    def measurement(self, line: int, is_assigned: bool) -> list[Statement]:
        if is_assigned:
            self.expect("measure")
        measured = self.operand()
        if self.accept("->"):
            self.operand()
        self.expect(";")
        return [Statement("measure", line, operands=(measured,))]

    def call(self, name: str, line: int) -> Statement:
        modifiers = []
        while name in ("ctrl", "negctrl", "inv"):
            count = 1
            if name != "inv" and self.accept("("):
                if self.token not in list("123456789"):
                    raise self.unexpected("a small number of controls")
                count = int(self.take())
                self.expect(")")
            modifiers += [name] * count
            self.expect("@")
            name = self.name()
        if name in _NOT_UNITARY + _NUMERIC:
            raise fault(self.source, line, f"`{name}` cannot be simulated; give only gates, constants and loops")
        angles = self.several(self.expression, ")") if self.accept("(") else ()
        return Statement("call", line, name, angles, self.several(self.operand, ";"), tuple(modifiers))

    def operand(self) -> Operand:
        if re.fullmatch(r"\$\d+", self.token):
            return Operand("$", np.float64(self.take()[1:]))
        return Operand(self.name(), self.index())

    def index(self) -> Expression | None:
        if not self.accept("["):
            return None
        index = self.expression()
        self.expect("]")
        return index

    def expression(self) -> Expression:
        value = self.product()
        while sign := self.accept(*_SUMS):
            value = (_SUMS[sign], value, self.product())
        return value

    def product(self) -> Expression:
        value = self.factor()
        while sign := self.accept(*_PRODUCTS):
            value = (_PRODUCTS[sign], value, self.factor())
        return value

    def factor(self) -> Expression:
        if sign := self.accept(*_SUMS):
            return (_SUMS[sign], np.float64(0), self.factor())
        base = self.atom()
        return (operator.pow, base, self.factor()) if self.accept("^", "**") else base

    def atom(self) -> Expression:
        if re.fullmatch(NUMBER, self.token):
            return np.float64(self.take())
        if self.token != "(" and not self.token.isidentifier():
            raise self.unexpected("a number")
        name = self.take() if self.token != "(" else ""
        if not self.accept("("):
            return name
        if name and name not in _FUNCTIONS:
            raise fault(self.source, self.line, f"unknown function {name!r:.40}; choose from {', '.join(_FUNCTIONS)}")
        inner = self.expression()
        self.expect(")")
        return (_FUNCTIONS[name], inner) if name else inner
