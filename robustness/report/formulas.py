"""The mathtext of a name as HTML and as plain text: its symbols, scripts, accents and fractions."""

import re
from collections.abc import Callable
from html import escape

from matplotlib.mathtext import get_unicode_index

_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|.")
_SILENT = re.compile(r"\\(left|right|rm|it|bf|cal|tt|sf|!)")
_SPACE = re.compile(r"\\([ ,:;]|q?quad)|~")
_FONT = re.compile(r"\\(math[a-z]+|text[a-z]*|operatorname|boldsymbol)")
_ACCENTS = {"hat": "\u0302", "tilde": "\u0303", "bar": "\u0304", "dot": "\u0307", "vec": "\u20d7"}
_ACCENTS |= {"widehat": "\u0302", "widetilde": "\u0303", "overline": "\u0305"}
_SCRIPTS = {
    "_": str.maketrans("0123456789+-=()aeijkmnostx", "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ₐₑᵢⱼₖₘₙₒₛₜₓ"),
    "^": str.maketrans("0123456789+-=()in", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁼⁽⁾ⁱⁿ"),
}

_Script = Callable[[str, str], str]


def html(mathtext: str) -> str:
    def script(kind: str, text: str) -> str:
        return f"<sub>{text}</sub>" if kind == "_" else f"<sup>{text}</sup>"

    return _MathtextParser(mathtext, escape, script).group()


def plain(mathtext: str) -> str:
    def script(kind: str, text: str) -> str:
        if all(ord(char) in _SCRIPTS[kind] for char in text):
            return text.translate(_SCRIPTS[kind])
        return kind + _bracketed(text)

    return _MathtextParser(mathtext, str, script).group()


def _bracketed(text: str) -> str:
    return text if text.isalnum() else f"({text})"


class _MathtextParser:
    def __init__(self, mathtext: str, words: Callable[[str], str], script: _Script) -> None:
        self._tokens, self._words, self._script = iter(_TOKEN.findall(mathtext)), words, script

    def group(self) -> str:
        return "".join(self._item(token) for token in iter(lambda: next(self._tokens, "}"), "}"))

    def _argument(self) -> str:
        return self._item(next((token for token in self._tokens if token != " "), ""))

    def _item(self, token: str) -> str:
        name = token.removeprefix("\\")
        if token == "{":
            return self.group()
        if token in _SCRIPTS:
            return self._script(token, self._argument())
        if _SILENT.fullmatch(token):
            return ""
        if _SPACE.fullmatch(token):
            return " "
        if _FONT.fullmatch(token):
            return self._argument()
        if name in _ACCENTS:
            return self._argument() + _ACCENTS[name]
        if name in ("frac", "dfrac"):
            return f"{_bracketed(self._argument())}/{_bracketed(self._argument())}"
        if name == "sqrt":
            return f"√{_bracketed(self._argument())}"
        try:
            return self._words(chr(get_unicode_index(token)))
        except ValueError:
            return self._words(name)
