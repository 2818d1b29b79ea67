"""Source in any common language as nested statements, going by its brackets and indentation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from whatifd.experiment.edits.languages import Language, language_of
from whatifd.experiment.edits.observed import terms_of
from whatifd.experiment.edits.tokens import has_braces, is_script

Tokens = Sequence[str]

_STRING = (
    r'''"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\'|`(?:[^`\\]|\\.)*`|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*\''''
)
_CODE = rf"[fr]?(?:{_STRING})|\d+\.\d+|\w+|=>|->|&&|\|\||[-+*/:<>=!|]==?|\S|\n"
_BRACED = re.compile(rf"//.*|/\*(?s:.*?)\*/|({_CODE})")
_HASHED = re.compile(rf"(?<!\S)#.*|({_CODE})")
# In Ruby, `#{` begins no comment, and the question mark of `empty?` no condition.
_RUBY = re.compile(rf"(?<!\S)#(?!\{{).*|(?<=\w)\?|({_CODE})")
_KEYWORDS = frozenset(
    terms_of(
        """and as async await const def else export false False final fn for func function if in is let mut
        my new None not null of or return self static this true True undefined val var while"""
    )
)
_HEADS = frozenset(
    terms_of(
        """async case catch class def do elif else elsif except finally fn for foreach func function if impl
        loop match rescue sub switch try unless until when while with begin"""
    )
)
_LOOPS = ("for", "foreach", "while", "until", "do", "loop")
_ASSIGNS = ("=", ":=", "+=", "-=", "*=", "|=")
_FUNCTION = re.compile(
    r"(?:^| )(?:def|fn|func|function|sub|class) (?:\* |\( [^)]*\) (?=\w+ \())?(\w+)"
    r"|^(?:\w+ )*(\w+) = (?:async )?(?:function|\(.*\)(?: : .*)? =>|\w+ =>)"
    r"|^(?!(?:if|for|while|switch|catch|else|with|return|await) )(?:[\w*<>\[\]] ?)*?(\w+) \(.*\)[\w :<>]* \{$"
)
_CONTAINER = re.compile(
    r"(?:(?:public|private|protected|internal|static|final|abstract|sealed|partial|open|data|companion"
    r"|export|default|const|pub) )*(?:class|enum|module|namespace|object|interface|trait|impl|mod) [\w<{].*"
    r"|(?:const|var) \("
)
# Further headings of code in languages such as Go, Rust and Java: closures, and branches that have a value.
_OPENS_CODE = re.compile(r"(?:\b(?:func|fn|function|throws|match|if) [^{}]*|\| |-> |=> |\belse )\{$")
OPENERS, CLOSERS = ("(", "[", "{"), (")", "]", "}")


class Call(NamedTuple):
    """`before` and `after` are the rest of its statement."""

    callee: Tokens
    items: list[Tokens]
    before: Tokens
    after: Tokens


@dataclass(eq=False)
class Statement:
    """One without those in its block. A string is one token, in double quotes.

    Attributes:
        lines: The numbers of its own lines, from 1.
        token_lines: Those of each token.
        depth: How many more brackets it opens than it closes.
    """

    file: str
    tokens: list[str]
    lines: range
    indent: int = 0
    parent: "Statement | None" = None
    children: list["Statement"] = field(default_factory=list)
    token_lines: list[range] = field(default_factory=list)
    depth: int = 0

    @property
    def language(self) -> Language:
        return language_of(self.file)

    @property
    def opens_a_block(self) -> bool:
        first, last, depth = self.tokens[0], self.tokens[-1], self.depth
        if self.is_a_container:
            return True
        if last in self.language.block_openers:
            return depth == 1 or len(self.lines) == 1
        if last == "{":
            has_closures = has_braces(self.file) and not is_script(self.file)
            if depth != 1 and len(self.lines) > 1:
                return has_closures and self.tokens[-2] == "=>"
            is_code = first in _HEADS or self.tokens[-2:-1] in ([")"], ["=>"]) or _FUNCTION.search(self.text)
            return bool(is_code or (has_closures and _OPENS_CODE.search(self.text)))
        if last in self.language.continuers:
            return False
        is_an_arm = last == ")" and depth < 0
        return is_an_arm or (depth == 0 and (first in _HEADS or last in (":", "do", "then", "|")))

    @property
    def is_a_container(self) -> bool:
        """Whether it begins a block of definitions, such as a class, a namespace or Go's `const (`."""
        ends = self.language.container_openers
        is_open = self.tokens[-1] in ends if has_braces(self.file) else not self.depth
        return is_open and bool(_CONTAINER.fullmatch(self.text))

    @property
    def text(self) -> str:
        return " ".join(self.tokens)

    @cached_property
    def function(self) -> str | None:
        """The name of the function or class that it begins."""
        match = _FUNCTION.search(self.text) if self.children or "=>" in self.tokens else None
        return next(filter(None, match.groups())) if match else None

    @property
    def is_a_heading(self) -> bool:
        return bool(self.function and self.children)

    @property
    def ends_in_an_exit(self) -> bool:
        return bool(self.children) and self.children[-1].tokens[0] in ("return", "break")

    @cached_property
    def calls(self) -> list[Call]:
        tokens, found = self.tokens, []
        for at, token in enumerate(() if self.is_a_heading else tokens):
            if token == "(" and at and is_name(tokens[at - 1]):
                start = at - 1
                while start > 1 and tokens[start - 1] == "." and tokens[start - 2].isidentifier():
                    start -= 2
                items, end = items_at(tokens, at)
                found.append(Call(tokens[start:at], items, tokens[:start], tokens[end:]))
        return found

    @property
    def is_a_loop(self) -> bool:
        return self.tokens[self.tokens[0] == "async" and len(self.tokens) > 1] in _LOOPS

    @cached_property
    def sides(self) -> tuple[Tokens, Tokens]:
        """What it assigns to, without a type, and the rest from the sign on."""
        at = next((n for n, token in outermost(self.tokens) if token in _ASSIGNS), 0)
        if self.function or self.tokens[0] in _HEADS:
            at = 0
        typed = next((n for n, token in outermost(self.tokens[:at]) if token == ":"), at)
        return self.tokens[:typed], self.tokens[at:]

    @cached_property
    def scope(self) -> "Statement | None":
        """The function that holds it."""
        return next((each for each in self.above() if each.function and "class" not in each.tokens), None)

    def above(self) -> Iterator["Statement"]:
        if self.parent:
            yield self.parent
            yield from self.parent.above()

    def within(self) -> Iterator["Statement"]:
        for child in self.children:
            yield child
            yield from child.within()


def statements_of(file: str, text: str) -> list[Statement]:
    found: list[Statement] = []
    open_: list[Statement] = []
    for line in _lines(file, text):
        closes = line.tokens[0] in CLOSERS
        while open_ and open_[-1].indent >= line.indent + (closes or line.tokens == ["{"]):
            open_.pop()
        if open_ and (not open_[-1].opens_a_block or line.tokens == ["{"]):
            open_[-1].tokens += line.tokens
            open_[-1].token_lines += line.token_lines
            open_[-1].depth += _depth_of(line.tokens)
            open_[-1].lines = range(open_[-1].lines.start, line.lines.stop)
            continue
        if closes and open_ and open_[-1].indent == line.indent:
            open_.pop()
        while line.tokens and line.tokens[0] in (*CLOSERS, ";"):
            del line.tokens[0], line.token_lines[0]
        if line.tokens:
            line.depth = _depth_of(line.tokens)
            if open_:
                line.parent = open_[-1]
                line.parent.children.append(line)
            found.append(line)
            open_.append(line)
    return found


def _depth_of(tokens: Tokens) -> int:
    return sum((token in OPENERS) - (token in CLOSERS) for token in tokens)


def _lines(file: str, text: str) -> Iterator[Statement]:
    tokens: list[str] = []
    spans: list[range] = []
    number = first = 1
    column = 0
    syntax = _BRACED if has_braces(file) else _RUBY if file.endswith(".rb") else _HASHED
    for match in syntax.finditer(text + "\n"):
        if match[0] == "\n" and tokens:
            yield Statement(file, tokens, range(first, number + 1), column, token_lines=spans)
            tokens, spans = [], []
        elif match[1] and match[1] != "\n":
            if not tokens:
                first, column = number, match.start() - text.rfind("\n", 0, match.start()) - 1
            for token in _spelt(match[1]):
                tokens.append(token)
                spans.append(range(number, number + match[1].count("\n") + 1))
        number += match[0].count("\n")


def _spelt(token: str) -> Tokens:
    """A string with holes is followed by the code in them."""
    if len(token) < len('""') or token[-1] not in "\"'`":
        return [token]
    holes = re.findall(r"\{([^{}]+)\}", token) if token[0] in "f`" else []
    code = re.findall(r"\w+|\S", ",".join(holes))
    return ['"' + token.lstrip("fr").strip("\"'`") + '"', *(["(", *code, ")"] if code else [])]


def outermost(tokens: Tokens) -> Iterator[tuple[int, str]]:
    """The tokens that are in no brackets, and those brackets, with their positions."""
    depth = 0
    for at, token in enumerate(tokens):
        depth -= token in CLOSERS
        if depth <= 0:
            yield at, token
        depth += token in OPENERS


def items_at(tokens: Tokens, start: int) -> tuple[list[Tokens], int]:
    """What the commas part in the brackets that open there, and the position after them."""
    end = start + next((at for at, token in outermost(tokens[start:]) if token in CLOSERS), len(tokens))
    inner = tokens[start + 1 : end]
    commas = [-1, *(at for at, token in outermost(inner) if token == ","), len(inner)]
    return [item for a, b in pairwise(commas) if (item := inner[a + 1 : b])], end + 1


def key_of(item: Tokens) -> str:
    """The name of an argument or a field, or ""."""
    return item[0].strip('"') if list(item[1:2]) in (["="], [":"]) else ""


def is_name(token: str) -> bool:
    return token.isidentifier() and token not in _KEYWORDS


def is_setting(token: str) -> bool:
    """Whether it is a number or a switch."""
    return token[0].isdigit() or token.lower() in ("true", "false")


def is_sentence(token: str) -> bool:
    return token.startswith('"') and bool(re.search(r"\s", token))
