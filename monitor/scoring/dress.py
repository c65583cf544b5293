"""Takes off what an answer is dressed in. docs/grading.md gives the rule.

Stored labels are undressed again whenever a verdict is taken back, so a change here is a new rule
of grading (see docs/storage.md).
"""

import html
import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal
from functools import lru_cache
from html.entities import html5

_SIGNS = r"-+_/'%=@|,.:;()"
#: A spelling that this matches whole is left as it is by every function here, unless it is yes or
#: no. It is words with single spaces and harmless signs between them, and no number or choice.
_PLAIN = (
    r"(?:[0-9]++"
    r"|(?![a-z](?:[,.:)]| -| because| since)|(?:option|choice) (?:\(|[a-z](?![a-z0-9]))"
    r"|0x|[0-9][-+0-9 ,.e]*+$)"
    rf"[a-z0-9][{_SIGNS}a-z0-9]*+(?: [{_SIGNS}a-z0-9]++)*+(?<![,.:;]))"
)
is_plain = re.compile(_PLAIN).fullmatch
#: Each match passes over a run of plain lines, and captures the next line, if there is one.
_NEXT_DRESSED = re.compile(rf"(?:{_PLAIN}\n)*+(.*)\n?", re.MULTILINE)

#: Dress is peeled off at most this many layers deep, which bounds the time for any text.
_LAYERS = 8

#: Powers, indices and fractions keep their form, since 10² is not 102.
_ORDINARY = re.compile(r"[^²³¹¼-¾\u2070-\u209f\u2150-\u215f]+")
_INVISIBLE = re.compile(r"[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
#: A terminal's colour codes, control characters other than spaces, and a model's end marker.
_DEBRIS = re.compile(
    r"\x1b\[[0-9;]{0,40}[mk]|[\x00-\x08\x0e-\x1b\x7f]"
    r"|</s>|<eos>|<pad>|<end_of_turn>|<[|｜][\w▁]{1,30}[|｜]>"
)
_ENTITY = re.compile(r"&(#[0-9]{1,7};|#x[0-9a-f]{1,6};|[a-z][a-z0-9]{1,30};)")
#: Tokenisers write ▁ or Ġ for a space. Ġ is also a Maltese letter, so it stays before most words.
_TOKEN_SPACE = re.compile(r"▁(?=[^\s▁])|^ġ(?=(?:[a-z]|yes|no|true|false|[0-9]+)\b)")
#: GSM8K ends a worked solution with a line such as "#### 18".
_RESULT_LINE = re.compile(r"#### ?([-+$]{0,2}[0-9.][0-9,./]*)")
#: LaTeX escapes these signs.
_ESCAPED = re.compile(r"\\([$%&#])")
_LOOKALIKES = str.maketrans("−’‘", "-''")

_PAIRS = {
    **{mark: mark for mark in ("```", "`", "$$", "$", "***", "**", "*", "__", "_", '"', "'")},
    **dict(zip("“„«»「『《", "”“»«」』》", strict=True)),
    r"\(": r"\)",
    r"\[": r"\]",
}
_BOLD = re.compile(r"(?<![\w*)])\*\*([^\s*][^*]*)\*\*(?![\w*(])")
_COMMAND = re.compile(r"\\(?:boxed|fbox|text(?:bf|it|rm|tt)?|math(?:bf|it|rm)) ?\{(.*)\}")
_TAG = re.compile(r"<(b|i|u|em|strong|code|p|span|answer)>(.*)</\1>")
_CLOSING = re.compile(
    "FULL STOP|COMMA|COLON|QUESTION MARK|EXCLAMATION MARK|DANDA|ELLIPSIS"
    "|MARK SHAD|SIGN KHAN|SIGN (LITTLE )?SECTION"
)

_LETTER = r"[^\W\d_]"
#: The letter in brackets or before a mark, and then any words. "(x) + 1" is a formula. Chinese,
#: Japanese and Korean put no space after the mark.
_CHOICE = re.compile(
    rf"(?:(?:option|choice) )?"
    rf"(?:(?:\[\[|[(\[])({_LETTER})(?:\]\]|[)\]])[.:]?"
    rf"|({_LETTER})(?:\.?\)[.:]?|[.:、](?=[ \u3040-\ud7af])|$"
    rf"| [-–—](?= {_LETTER}{{3}})|,?(?= (?:because|since)\b)))"
    rf"(?:$| (?![-+*/^=<>] )|(?={_LETTER}))(.*)"
)
_ANOTHER_CHOICE = re.compile(rf"(?:^|[ ,/])\(?{_LETTER}\)")
#: "A. C. D" and "A. tin B. lead C. zinc" list choices, unlike "A. Susan B. Anthony".
_LISTED_CHOICES = re.compile(rf"(?:{_LETTER}\. ){{2,}}{_LETTER}$|a[.:] (?>.*? b[.:] ).*?\bc[.:] ")

#: An exponent with no sign follows one digit, as in 1e3 or 2.5e6, since 12e45 may be a code.
_NUMBER = re.compile(
    r"[-+]?(?:(?:[1-9]\d{0,2}(?:(?:,\d{3})+|(?: \d{3})+)|(?!0\d)\d+)(?:\.\d+)?|\.\d+)"
    r"(?:e[-+]\d{1,3})?"
    r"|[-+]?[1-9](?:\.\d+)?e[1-9]\d?"
)
#: How an integer past 64 bits is stored.
_HUGE = re.compile(r"-?0x(?:[89a-f][0-9a-f]{15}|[1-9a-f][0-9a-f]{16,93})")
_TRUTH = {"yes": "true", "no": "false"}


def undressed(text: str) -> str:
    """The text without case, Unicode variants, control codes, markup and closing punctuation.

    Yes and no become true and false, and a choice becomes "b" or "b) copper". Numbers stay as they
    were written. Text that is nothing but punctuation keeps it.
    """
    text = text.casefold()
    text = _DEBRIS.sub("", text).strip() or text
    # An entity by itself may be what was asked for.
    if "&" in text and not _ENTITY.fullmatch(text):
        text = _ENTITY.sub(_character, text).casefold()
    if "####" in text and (result := _RESULT_LINE.fullmatch(text.rpartition("\n")[2].strip())):
        text = result[1]
    if not text.isascii():
        text = _ORDINARY.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
        text = unicodedata.normalize("NFC", text.casefold()).translate(_LOOKALIKES)
        text = _TOKEN_SPACE.sub(" ", _INVISIBLE.sub("", text))
    text = _peeled(" ".join(text.split()))
    text = _ESCAPED.sub(r"\1", text)
    if choice := _choice(text):
        letter, words = choice
        return f"{letter}) {_peeled(words)}" if words else letter
    return _TRUTH.get(text, text)


def may_be_dressed(spellings: list[str]) -> set[str]:
    """Those of some spellings that aren't plain, in one scan. None may have a line break."""
    return set(_NEXT_DRESSED.findall("\n".join(spellings) + "\n")) - {""}


def are_plain_and_unlike(texts: Collection[str]) -> bool:
    """A fast path: whether undressing would change only the case of texts, and keep them apart."""
    folded = set(map(str.casefold, texts))
    return len(folded) == len(texts) and folded.isdisjoint(_TRUTH) and all(map(is_plain, folded))


def choice_letter(text: str) -> str | None:
    """The letter of an undressed choice that goes on to its words, such as "b) copper"."""
    return text[0] if text[1:3] == ") " and _choice(text) else None


def plain_number(text: str) -> str:
    """One spelling for each number, and other undressed text as it is. "007" is not a number."""
    if _HUGE.fullmatch(text):
        return str(int(text, 16))
    number = text.replace("{,}", ",").replace(",\\!", ",")
    if not _NUMBER.fullmatch(number):
        return text
    digits = f"{Decimal(number.replace(',', '').replace(' ', '')):f}"
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "0" if digits == "-0" else digits


def _character(entity: re.Match[str]) -> str:
    """`html.unescape` alone would find "&not" in "&nothing;"."""
    return html.unescape(entity[0]) if entity[1][0] == "#" or entity[1] in html5 else entity[0]


def _choice(text: str) -> tuple[str, str] | None:
    """The letter and the words of text that is one choice."""
    found = _CHOICE.fullmatch(text)
    if not found or _ANOTHER_CHOICE.search(found[3]) or _LISTED_CHOICES.match(text):
        return None
    return found[1] or found[2], found[3]


def _peeled(text: str) -> str:
    for _ in range(_LAYERS):
        inner = _unwrapped(_unpunctuated(text)).strip()
        if not inner or inner == text:
            break
        text = inner
    return text


def _unpunctuated(text: str) -> str:
    end = len(text)
    while end and _closes(text[end - 1]):
        if text[end - 1] == "!" and text[end - 2 : end - 1].isdigit():
            break  # 5! is a factorial.
        end -= 1
    bare = text[:end].lstrip("¿¡")
    return bare if any(map(str.isalnum, bare)) else text


@lru_cache(maxsize=1024)
def _closes(character: str) -> bool:
    is_punctuation = unicodedata.category(character) == "Po"
    return character == " " or (
        is_punctuation and bool(_CLOSING.search(unicodedata.name(character)))
    )


def _unwrapped(text: str) -> str:
    """What one layer of markup holds, if it goes round the whole text. Bold may be anywhere."""
    if text[:1].isalnum() and "**" not in text:
        return text
    for opening, closing in _PAIRS.items():
        if text.startswith(opening) and text.endswith(closing):
            inner = text[len(opening) : -len(closing)]
            if inner and closing not in inner:
                return inner
    if (command := _COMMAND.fullmatch(text)) and _is_balanced(command[1]):
        return command[1]
    if (tag := _TAG.fullmatch(text)) and f"</{tag[1]}>" not in tag[2]:
        return tag[2]
    return _BOLD.sub(r"\1", text)


def _is_balanced(text: str) -> bool:
    depth = 0
    for brace in re.findall(r"[{}]", text):
        depth += 1 if brace == "{" else -1
        if depth < 0:
            return False
    return depth == 0
