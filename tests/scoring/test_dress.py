import random
import unicodedata

import pytest

from monitor.scoring.answers import (
    fingerprint,
    forms,
    normal,
    slots,
    sort_key,
)
from monitor.scoring.dress import choice_letter, is_plain, may_be_dressed, plain_number, undressed

#: Each line is one answer in many kinds of dress, and no two lines are the same answer.
ANSWERS = [
    ["Paris", " PARIS ", "paris.", "**Paris**", "*Paris*.", "`Paris`", '"Paris."', "«Paris»"],
    [
        "Rome",
        "<b>Rome</b>",
        r"\boxed{\text{Rome}}",
        r"$\boxed{Rome}$.",
        "Ｒｏｍｅ",
        "¡Rome!",
        "Rome…",
    ],
    ["New York", "new\u00a0 york", "**New** York", "\ufeffNew York"],
    ["Café", unicodedata.normalize("NFD", "CAFÉ")],
    ["Cafe"],
    ["Oslo", "Oslo\0\0", "\x1b[1;32mOslo\x1b[0m\x1b[K", "Oslo.</s><pad>", "**Oslo**<|im_end|>"],
    ["</s>"],
    ["<pad>"],
    ["D", "[[D]]", "D<｜end▁of▁sentence｜>"],
    ["서울", unicodedata.normalize("NFD", "서울")],
    ["北京", "北京。", "「北京」", "北京！"],
    ["दिल्ली", "दिल्ली।"],
    ["نعم", "نعم؟", "نعم۔"],
    ["Straße", "STRASSE"],
    [14, 14.0, "14", "14.0", "14.00", "14.", "+14", "$14$", r"\(14\)", "１４", "١٤"],
    [2500, "2,500", "2,500.0", r"2{,}500", "2.5e+3"],
    [1234567, "1 234 567", "1\u00a0234\u00a0567", "1\u2009234\u202f567.0"],
    ["1 234,567"],
    ["2 50"],
    [1000, "1e3", "1E3", "1.0e3"],
    ["10e2"],
    [18, "#### 18", "####18", "She has 9 * 2 = <<9*2=18>>18 eggs left. " * 4 + "\n#### 18\n"],
    ["card #### 18"],
    ["AT&T", "AT&amp;T", "AT&#38;T", "at&#x26;t."],
    ["&"],
    ["&amp;"],
    ["a &nothing; b"],
    ["a ¬hing; b"],
    ["E", "▁E", "ĠE", "Ġe."],
    ["Los Angeles", "▁Los▁Angeles"],
    ["Ġar", "ġar."],
    ["ar"],
    ["▁"],
    ["2,50"],
    [250],
    [0.5, "0.50", ".5"],
    [1e-5, "0.00001"],
    [10**20, 1e20, "100,000,000,000,000,000,000"],
    [10**20 + 1, "100000000000000000001"],
    [True, "true", "Yes", "yes.", "**YES**", 1, "1.0"],
    [False, "False", "No!", 0, "-0.0"],
    [5, "5."],
    [-5, "-5", "−5", "-5.0"],
    ["5!"],
    ["5%", r"$5\%$"],
    ["$5", r"\boxed{\$5}"],
    ["(5)"],
    [1.5],
    [15],
    ["1,5"],
    ["007"],
    [7],
    ["10²"],
    [102],
    ["2**3**4"],
    [234],
    ["B", "b.", "(B)", "B)", "[B]", "**B**", r"\boxed{B}", "Option B", "(B)."],
    ["B) copper", "B. copper", "(B) Copper.", "**B)** copper", "**B) copper**", "B: copper"],
    ["B) tin", "B - tin", "B — Tin."],
    ["b - c"],
    ["b) c"],
    ["C"],
    ["C++", "C++."],
    ["C#"],
    [".NET"],
    ["net"],
    ["A*"],
    ["A+"],
    ["A-"],
    ["A"],
    ["+"],
    ["-"],
    ["?"],
    ["."],
    ["*"],
    ["**"],
    [""],
    ["(1, 2)"],
    ["[1, 2]"],
    [r"\boxed{1} or \boxed{2}"],
    ["$x$ or $y$"],
    ["x$ or $y"],
    ["word " * 30 + "end", "**" + "Word " * 30 + "end.**"],
]


@pytest.mark.parametrize("spellings", [a for a in ANSWERS if len(a) > 1], ids=lambda a: ascii(a[0]))
def test_dress_is_ignored(spellings):
    assert [one for one in spellings if fingerprint(one) != fingerprint(spellings[0])] == []


def test_different_answers_stay_different():
    seen = {}
    for answer, *_ in ANSWERS:
        assert seen.setdefault(fingerprint(answer), answer) is answer


@pytest.mark.parametrize(
    ("answer", "label", "same"),
    [
        ("B) copper", "B", True),
        ("A. tin", "(a)", True),
        ("Б) медь", "б", True),
        ("B) copper", "C", False),
        ("B) copper", "B) tin", False),
        ("A) tin or B) copper", "A", False),
        ("B、铜", "B", True),
        ("(B) -5", "B", True),
        ("(x)^2", "x", False),
        ("(x) + 1", "x", False),
        ("(R)-limonene", "R", False),
        ("B because copper conducts", "B", True),
        ("B, since it conducts.", "b", True),
        ("B because copper conducts", "C", False),
        ("B sincerely", "B", False),
        ("A. B. C.", "A", False),
        ("A. C. D", "A", False),
        ("A. tin\nB. lead\nC. zinc", "A", False),
        ("A. Susan B. Anthony", "A", True),
        ("B. E. coli", "B", True),
        ("A tin", "A", False),
        ("A.D. 70", "A", False),
    ],
)
def test_a_choice_is_its_letter(answer, label, same):
    assert forms(answer).same_as(forms(label)) == forms(label).same_as(forms(answer)) == same


def test_text_that_is_taken_for_plain_has_no_dress():
    rng = random.Random(0)
    parts = ["option ", "choice ", "b", "0", "x", "0x", "f" * 16, "1", "e", "yes", "tin", " ", " "]
    parts += ["1e", " 500", ",500", " because", " since", " - ", *"-+_/'%=@|,.:;()!?*#&$"]
    drawn = ("".join(rng.choices(parts, k=rng.randint(1, 4))).strip() for _ in range(40_000))
    texts = sorted(set(drawn) - {"", "yes"})
    plain = set(filter(is_plain, texts))
    assert all(map(is_plain, ["tin-1", "b tin", "1 tin", "10", "option 12", "st. louis"]))
    assert may_be_dressed(texts) == set(texts) - plain
    for text in plain:
        assert plain_number(undressed(text)) == text and not choice_letter(text), text


@pytest.mark.parametrize(
    "piece",
    ["*", "**a ", "$", ".", "{", "1", "1,000", "(a) ", "<b>", "\ud800", "a. b. ", "&a", "1 000"],
)
def test_the_longest_text_is_undressed(piece):
    text = piece * (50_000 // len(piece))
    assert 0 < len(normal(rf"\boxed{{{text}}}")) <= 96


def test_classes_are_ordered_by_their_numbers_but_keep_their_stored_slots():
    ordered = ["2", "10", "apple", "LABEL_2", "LABEL_10", "p0.25", "p0.5"]
    assert sorted({*ordered}, key=sort_key) == ordered
    assert slots(tuple(ordered)) == (0, 1, 2, 4, 3, 5, 6)
