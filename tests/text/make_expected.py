"""Writes the files in expected/ with Python's jinja2 (3.1.6) and tokenizers (0.23.3), which Varve must agree with."""

import json
from pathlib import Path
from typing import Any

import jinja2
from environment import environment
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

EXPECTED = Path(__file__).parent / "expected"

VARIABLES: dict[str, Any] = {
    "messages": [
        {"role": "system", "content": "\u3000Be brief.\u00a0\n"},
        {"role": "user", "content": "Größe von <a>?"},
        {"role": "assistant", "content": None, "calls": [{"name": "stat", "arguments": {"z": 1, "a": [True, None]}}]},
        {"role": "user", "content": "Thanks"},
    ],
    "numbers": [0.1, 1.0, -0.0, 1e16, 1e-05, 123456789.125, 9007199254740993, 18446744073709551615, -(10**30)],
    "awkward": '"it\'s" \\ <&> \t\n\x01\x7f é 😀',
    "wide": {f"k{n}": n for n in range(30, 0, -1)},
}

TEMPLATES = [
    # Whitespace and comments.
    "a\n  {% if true %}\n  b\n  {% endif %}\nc\n",
    "a \n {{- 'b' -}} \n c {%- if true -%} \n d {% endif %} e\n\n",
    "  {%+ if true +%}\na{% endif %}  {% if true %}b{% endif %}\n  {{ 'c' }}\n",
    "a\n  {# note {{ #}\nb {#- note -#} c{##}d { e }} %}",
    "a\r\n{% if true %}\r\n{{ 'b\r\nc' }}\r\n{% endif %}\r\n",
    r"""{{ 'a\n\t\'\\\x41\u00e9\d' "b" }}{{ '}}' }}{{ {'a': {'b': 1}} }}""",
    # Statements.
    "{% for n in range(4) %}{% if n == 0 %}a{% elif n == 1 %}b{% elif n == 2 %}c{% else %}d{% endif %}{% endfor %}",
    "{% for n in 'aé' %}{{ [n, loop.index, loop.index0, loop.revindex, loop.revindex0, loop.length] }}{% endfor %}",
    "{% for n in [1, 2, 3] %}{{ loop.previtem }}<{{ loop.first }} {{ loop.last }}>{{ loop.nextitem }};{% endfor %}",
    "{% for n in range(9) if n is odd %}{{ n }}{{ ',' if not loop.last }}{% endfor %}",
    "{% for n in missing %}a{% else %}empty{% endfor %}{% for k in {'b': 1, 'a': 2} %}{{ k }}{% endfor %}",
    "{% for k, v in wide|items %}{% if v == 29 %}{% continue %}{% elif v < 27 %}{% break %}{% endif %}{{ k }}"
    "{% endfor %}",
    "{% for a in [1, 2] %}{% for b in [3, 4] %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% set x = 1 %}{% for n in [1, 2] %}{{ x }}{% set x = x + 5 %}{{ x }}{% endfor %}{{ x }}",
    "{% set ns = namespace(n=0) %}{% for m in messages %}{% set ns.n = ns.n + 1 %}{% endfor %}{{ ns.n }}{{ ns.x }}",
    "{% set a, b = 1, 2 %}{% set c %} {{ a + b }} {% endset %}[{{ c }}]{% if a %}{% set d = 4 %}{% endif %}{{ d }}",
    "{% macro m(a, b=a + 1, c=none) %} {{ a }}{{ b }}{{ c }} {% endmacro %}{{ m(1)|trim }}|{{ m(1, c=3) + '!' }}",
    "{% macro down(n) %}{{ n }}{{ down(n - 1) if n }}{{ top }}{% endmacro %}{% set top = '.' %}{{ down(3) }}",
    # Expressions.
    "{{ [1 + 2 * 3, 7 / 2, 4 / 2, 7 // 2, -7 // 2, -7 % 3, 7 % -3, 2 ** 10, 2 ** -1, 1.5 + 1, 7.5 // 2, true + 1] }}",
    "{{ 'a' ~ 1 ~ none ~ missing }} {{ 'ab' * 2 }} {{ 2 * [0] + [1] }} {{ 1e3 }}",
    "{{ [1 < 2 < 3, 3 > 2 > 2, 'a' <= 'b', [1, 2] >= [1], 1 == 1.0, 1 != true, none == missing] }}",
    "{{ [0 or 'a', 1 and '', '' or none, not [], not 1 == 2, missing or 2, {'a': 1, 'b': 2} == {'b': 2, 'a': 1}] }}",
    "{{ ['a' in 'cat', 2 in (1, 2), 'k1' in wide, 'x' not in wide, 1 in wide, 1 in missing, 'a' in ('a',)] }}",
    "{{ messages[-1].content }} {{ messages.0['role'] }} [{{ messages[9] }}{{ wide.x }}{{ none.x }}] {{ wide.k1 }}",
    "{% set s = 'añb😀c' %}{{ [s[1], s[-2], s[1:], s[:-1], s[::-1], s[7:], s[-9:2], s[3:0:-2], s|length] }}",
    "{{ (messages[::-1]|first).content }} {{ [1, 2, 3][1:] }} {{ 'a' + ' b '|trim + 'c' }} {{ 1 if 0 else 2 if 0 }}",
    '{{ numbers }} {{ numbers[0]|string }} {{ [awkward, "it\'s"] }} {{ messages[2] }}',
    # Tests.
    *(
        "{% for v in [missing, none, true, false, 0, 1.5, 'a', [], {}] %}{{ 1 if v is "
        + test
        + " else 0 }}{% endfor %}"
        for test in ["defined", "undefined", "not none", "true", "false", "boolean", "integer", "float", "number"]
        + ["string", "mapping", "iterable", "sequence"]
    ),
    "{{ [4 is even, 9 is divisibleby 3, 2 is in [2], 1 is eq(1), 1 is sameas true, 2 is gt 1 and range is callable] }}",
    # Filters.
    "[{{ messages[0].content|trim }}] {{ 'xax'|trim('x') }} {{ none|trim }} {{ missing|length }} {{ 'a'|safe }}",
    "{{ [missing|default('a'), none|default('a'), ''|default('a', true), 0|d(1, boolean=true), missing|default] }}",
    "{{ messages|tojson }} {{ numbers|tojson }} {{ awkward|tojson }} {{ wide|tojson }}",
    "{{ {'b': [1, {}], 'a': []}|tojson(indent=2) }} {{ awkward|tojson(ensure_ascii=true) }}",
    "{{ messages[2]|tojson(separators=(',', ':'), sort_keys=true) }}",
    "{{ messages|map(attribute='role')|unique|join(', ') }} {{ messages|join('|', attribute='role') }}",
    "{{ messages|selectattr('role', 'equalto', 'user')|list|length }}",
    "{{ messages|rejectattr('content')|map(attribute='calls')|list }} {{ ['a', 'é']|map('upper')|list }}",
    "{{ [0, 1, 2]|select|list }} {{ [1, 2, 3]|reject('odd')|list }} {{ messages|map(attribute='x', default=0)|list }}",
    "{{ ['b', 'C', 'a']|sort }} {{ [1, 3, 2]|sort(reverse=true) }} {{ [2, 1, 3]|min }}{{ [2, 1, 3]|max }}{{ -2|abs }}",
    "{% for k, v in {'b': 1, 'a': 2}|dictsort %}{{ k }}{{ v }}{% endfor %} {{ [1, 2]|reverse|list }} {{ 'ab'|last }}",
    "{{ 'éA b-c'|title }} {{ 'éA B'|capitalize }} {{ 'ÉA'|lower }} {{ 'a.b.c'|replace('.', '--', 1) }}",
    "{{ ['12'|int, '3.9'|int, 'x'|int, 2.7|int, '1.5'|float, 2|float, none|int(7)] }}",
    "{{ 'a\\n\\nb'|indent }}|{{ 'a\\n\\nb'|indent(2, true, true) }}",
    # Methods and globals.
    "{{ ['ab'.startswith('a'), 'ab'.endswith(('x', 'b')), 'ab'.startswith('b'), 'aXa'.count('a')] }}",
    "{{ ['a,b,,c'.split(','), 'a,b,c'.split(',', 1), ' a \\u3000b '.split(), 'a b c'.split(none, 1), ''.split(',')] }}",
    "{{ ['\\n a\\n'.lstrip('\\n'), 'éaé'.rstrip('é'), ' a '.strip(), '-'.join(['a', 'b']), 'ab'.replace('a', '')] }}",
    "{{ [wide.get('k2'), wide.get('x'), wide.get('x', 5), messages[0].keys()|list, {'a': 1}.values()|list] }}",
    "{{ range(2, 9, 3)|list }} {{ range(3, 0, -1)|list }} {{ dict(a=1) }} {{ strftime_now('%Y')|length }}",
    # Failures.
    "{{ raise_exception('No.') }}",
    "{{ missing.x }}",
    "{{ 'a' + 1 }}",
    "{{ 'a' + messages[2].content }}",
    "{{ 1 / 0 }}",
    "{{ 1|nonesuch }}",
    "{{ messages.append(1) }}",
    "{% for n in none %}{% endfor %}",
    "{% set a, b = [1] %}",
    "{% set wide.x = 1 %}",
    "{% if true %}",
    "{% endif %}",
    "{{ (1 }}",
    "{{ 'a }}",
]

MARKERS = ["<|im_start|>", "<|im_end|>", "<think>", "</think>"]

TEXTS = [
    "",
    "The lake lays down one pale band and one dark band in each year.",
    "It's THEY'RE we'Ve I'M he'll she'D don'T 'ſ",
    "   leading, trailing   \n\n\n  tabs\t\tand\r\nreturns \r\n ",
    "version 1.2.3-rc4+build.5678 costs  12345 or ٣٤ or ½ or Ⅷ",
    "if (a[i] >= b) { return -1; }\n\n// done!!!\n",
    "你好，世界！湖底每年留下两层泥。",
    "नमस्ते दुनिया สวัสดีครับ مَرْحَبًا",
    "cafe\u0301 café \u212b q\u0307\u0323 \u1112\u1161\u11ab \u0958",
    "👩‍👩‍👧 🇸🇪 \u00a0a\u3000b\u180e\u180ec \u0085\u2028 \x1c\x1c d\x00e",
    "<|im_start|>user\nhello<|im_end|><think>\n<think <|im_end</think>",
    "a" * 67 + " " * 67 + "ab" * 33 + "\n" * 9,
]

QWEN35 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def template_case(source: str) -> dict[str, str | None]:
    try:
        output = environment().from_string(source).render(VARIABLES)
    except (jinja2.TemplateError, TypeError, ValueError, ZeroDivisionError):
        output = None
    return {"template": source, "output": output}


def train() -> Any:
    """Without cutting words, so that the merges cross every boundary that a pre-tokenizer could get wrong."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=560, initial_alphabet=alphabet, max_token_length=8, show_progress=False)
    tokenizer.train_from_iterator(TEXTS, trainer)
    tokenizer.add_special_tokens(MARKERS)
    return tokenizer


def encodings(tokenizer: Any, kind: str) -> list[list[int]]:
    if kind == "smollm":
        tokenizer.normalizer = normalizers.Sequence([])
        first = pre_tokenizers.Digits(individual_digits=True)
    else:
        tokenizer.normalizer = normalizers.NFC()
        first = pre_tokenizers.Split(Regex(QWEN35 if kind == "qwen35" else QWEN35.replace(r"\p{M}", "")), "isolated")
    spelling = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=kind == "smollm")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([first, spelling])
    return [tokenizer.encode(text).ids for text in TEXTS]


def write(name: str, records: list[Any]) -> None:
    """One record a line."""
    (EXPECTED / name).write_text("".join(json.dumps(record) + "\n" for record in records))


def main() -> None:
    write("templates.jsonl", [VARIABLES, *map(template_case, TEMPLATES)])

    tokenizer = train()
    vocabulary = {
        "tokens": [tokenizer.id_to_token(n) for n in range(tokenizer.get_vocab_size())],
        "merges": [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]],
        "markers": len(MARKERS),
    }
    cases = [
        {"pre": kind, "text": text, "ids": ids}
        for kind in ["qwen35", "qwen2", "smollm"]
        for text, ids in zip(TEXTS, encodings(tokenizer, kind), strict=True)
    ]
    write("tokens.jsonl", [vocabulary, *cases])


if __name__ == "__main__":
    main()
