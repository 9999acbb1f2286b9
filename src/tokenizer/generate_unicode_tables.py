"""Writes unicode_tables.inc by asking the `tokenizers` package about every code point.

Its components use different versions of Unicode, so no one copy of the standard's data files
gives its ids. Run this with tokenizers 0.23: version 1.0 lacks the calls that it makes.
"""

import textwrap
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import cast

import tokenizers
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

CATEGORIES = (
    "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co Cn"
)
SCRIPTS = (
    "Arabic Bengali Bopomofo Cyrillic Devanagari Greek Gujarati Han Hangul Hebrew Hiragana "
    "Kannada Katakana Khmer Lao Latin Malayalam Myanmar Tamil Telugu Thai Tibetan"
)
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code <= 0xDFFF]
EVERY_CHARACTER = "".join(CHARACTERS)

Pair = tuple[int, int]


def ranges(characters: Iterable[str]) -> Iterator[Pair]:
    codes = sorted(map(ord, characters))
    for _, group in groupby(enumerate(codes), lambda entry: entry[1] - entry[0]):
        run = [code for _, code in group]
        yield run[0], run[-1]


def where(test: Callable[[str], bool]) -> set[str]:
    return set(filter(test, CHARACTERS))


def matched_by(regex_class: str) -> set[str]:
    split = pre_tokenizers.Split(Regex(regex_class + "+"), "removed", invert=True)
    return set("".join(piece for piece, _ in split.pre_tokenize_str(EVERY_CHARACTER)))


def isolated_by(step: pre_tokenizers.PreTokenizer) -> set[str]:
    return where(lambda c: len(step.pre_tokenize_str(c + c)) == 2)


def word_characters() -> set[str]:
    """Those that keep a `single_word` token after them from matching."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.add_tokens([AddedToken("<>", single_word=True)])
    return where(lambda c: not tokenizer.encode(c + "<>").ids)


def normalization_sets() -> dict[str, set[str]]:
    nfc, nfd, nfkd = (
        form().normalize_str for form in (normalizers.NFC, normalizers.NFD, normalizers.NFKD)
    )
    # These marks have the highest and the lowest combining class, so only a starter between them
    # keeps them from being reordered.
    reordered = where(lambda c: not nfd(f"\u0345{c}\u0334").startswith("\u0345"))
    decompositions = [nfd(c) for c in CHARACTERS if nfd(c) != c]
    trailing = {part for parts in decompositions for part in parts[1:]}
    leading = {parts[0] for parts in decompositions if len(parts) > 1}
    return {
        "normalizable": reordered | leading | trailing | where(lambda c: nfkd(c) != c),
        "nfc_unstable": reordered | trailing | where(lambda c: nfc(c) != c),
    }


def bert_sets() -> dict[str, set[str]]:
    def only(step: str) -> Callable[[str], str]:
        steps = ["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"]
        normalizer = normalizers.BertNormalizer(**{name: name == step for name in steps})
        return cast("Callable[[str], str]", normalizer.normalize_str)

    clean, pad, strip = map(only, ["clean_text", "handle_chinese_chars", "strip_accents"])
    return {
        "bert_control": where(lambda c: not clean(c)),
        "bert_chinese": where(lambda c: pad(c) != c),
        "bert_accent": where(lambda c: not strip(c)),
    }


def component_sets() -> dict[str, set[str]]:
    strip_accents = normalizers.StripAccents().normalize_str
    return {
        "space": matched_by(r"\s"),
        "regex_word": matched_by(r"[\w]"),
        "word": word_characters(),
        "digit": isolated_by(pre_tokenizers.Digits(individual_digits=True)),
        "punctuation": isolated_by(pre_tokenizers.Punctuation()),
        "accent": where(lambda c: not strip_accents(c)),
        **normalization_sets(),
        **bert_sets(),
    }


def lowercase_pairs() -> Iterator[Pair]:
    lowercase = normalizers.Lowercase().normalize_str
    for character in CHARACTERS:
        if (lowered := lowercase(character)) != character:
            yield from ((ord(character), ord(part)) for part in lowered)


def literal(pairs: Iterable[Pair]) -> str:
    text = " ".join(f"{a:x}" if a == b else f"{a:x}-{b:x}" for a, b in pairs)
    lines = textwrap.wrap(text, 90, break_on_hyphens=False)
    return "\n".join(f'     "{line} "' for line in lines)


def table(name: str, sets: dict[str, set[str]]) -> str:
    rows = "".join(f'    {{"{key}",\n{literal(ranges(sets[key]))}}},\n' for key in sets)
    return f"constexpr std::array<NamedRanges, {len(sets)}> {name}{{{{\n{rows}}}}};\n"


def properties(names: str) -> dict[str, set[str]]:
    return {name: matched_by(rf"\p{{{name}}}") for name in names.split()}


def main() -> None:
    parts = [
        f"// Written by {Path(__file__).name} from tokenizers {tokenizers.__version__}.",
        "// clang-format off\n",
        table("kCategories", properties(CATEGORIES)),
        table("kScripts", properties(SCRIPTS)),
        table("kComponentSets", component_sets()),
        f"constexpr std::string_view kLowercasePairs =\n{literal(lowercase_pairs())};\n",
    ]
    Path(__file__).with_name("unicode_tables.inc").write_text("\n".join(parts))


if __name__ == "__main__":
    main()
