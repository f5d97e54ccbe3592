import pytest

import maskwright as mw
from maskwright.errors import GrammarWarning
from maskwright.frontends import gbnf
from maskwright.ir.nodes import Label, Token
from maskwright.limits import Work
from tests.frontends.support import all_nodes, check, check_error


@pytest.mark.parametrize(
    ("text", "accept", "reject"),
    [
        ('root ::= | "a" | "b"', ["", "a", "b"], ["ab"]),
        ('root ::= "a" | | ("b" |) "c"', ["", "bc", "c"], ["b"]),
        ("root ::=", [""], ["a"]),
        ('root ::=\n  "a" # one\n  # two\n  b\nb::="#"', ["a#"], ["a"]),
        ('root ::= "ab"{2} "c"{1,} "d"{,1} "e"{ 0 , 2 }', ["ababc", "ababccdee"], ["abbc", "ababceee"]),
        ('root ::= "a"{2, -1} "b"{2}{2} "c"+?', ["aaabbbb", "aabbbbcc"], ["abbbb", "aabb"]),
        (r'root ::= "\x41\u00e9\U0001F600\ud83d\ude00\"\\\n\t\r\[\/"', ['Aé😀😀"\\\n\t\r[/'], []),
        (r"root ::= [-a] [a-] [\x41-\x43\]] [^^] [\^]", ["--]a^", "aaBé^"], ["--D!^", "--A^^"]),
        ('root ::= [^] | "a" []', ["\n"], ["", "aa"]),
        ('root ::= "root ::= x" [:=#]', ["root ::= x#"], []),
        ('root ::= a "!"\na ::= "x" (="!")', ["x!"], ["x!!"]),
        ('root ::= root "+" root | root "!" | "-" root | "1"', ["-1!+--1"], ["1+", "!1"]),
        ('root ::= pad root "x" | "y"\npad ::= "."?', ["yxx", "..yxx"], [".y", "..yx"]),
        ('root ::= a "x" | "1"\na ::= root "y" | "(" a ")"', ["1yx", "((1yxy))x"], ["1y", "(1)x"]),
        ('root ::= x x\nx ::= (root "a")* | "b" x', ["", "a", "bab"], ["c"]),
        ('root ::= x root | x x\nx ::= root "a" x | "b" root | "c" root "c" |', ["", "bb", "cac"], ["c"]),
        (r'root ::= Regex("\\d+(?<!0)") Regex("^.?$", json_string=true)', ["01", "1é"], ["0", "٣", '1"']),
        ('root ::= Regex("(?!a)") root "x" | "y"', ["yxx"], ["x"]),
        ('root ::= root | root root | "(" root ")" | ""', ["", "(()())()"], ["(()", ")("]),
    ],
)
def test_meaning(text, accept, reject):
    check(gbnf.parse, text, accept, reject)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_as_people_save_them(mark, line_end):
    def saved(text):
        return mark + text.replace("\n", line_end)

    check(gbnf.parse, saved('root\t::= "a\nb" # note\n\t| x\nx ::= [c]\n'), ["a\nb", "c"], ["a\r\nb"])
    check_error(gbnf.parse, saved("root ::= x\nx ::= y\n"), "not defined", 2, 7)
    check_error(gbnf.parse, saved("root ::= y\n"), "not defined", 1, 10)


@pytest.mark.parametrize(
    ("reference", "fields"),
    [
        ("<think>", (("<think>",), (), False)),
        ("!</think>", (("</think>",), (), True)),
        ("<[7]>", ((), ((7, 7),), False)),
        ("Token(7, 9)", ((), ((7, 7), (9, 9)), False)),
        ("ExcludeToken(7)", ((), ((7, 7),), True)),
        ("!<[9-12,3]>", ((), ((3, 3), (9, 12)), True)),
    ],
)
def test_token_references(reference, fields):
    token = gbnf.parse(f"root ::= {reference}", Work())
    assert type(token) is Token
    assert (token.names, token.ids, token.negated) == fields


def test_a_token_reference_is_not_its_text(smol_vocab):
    grammar = mw.Grammar.from_gbnf('root ::= <|im_start|> "a"')
    matcher = mw.Matcher(grammar, smol_vocab)
    assert not matcher.accept_bytes(b"<")
    assert matcher.accept(smol_vocab.special_tokens["<|im_start|>"])
    assert matcher.accept_bytes(b"a")
    assert matcher.is_complete


@pytest.mark.parametrize(
    ("text", "words", "line", "column"),
    [
        ('root ::= colour\ncolor ::= "red"', "did you mean `color`?", 1, 10),
        ('root ::= "a"\nunused ::= missing', "`missing` is not defined", 2, 12),
        ('# start\nRoot ::= "a"', "did you mean `Root`?", 2, 1),
        ("", "no rule `root`", 1, 1),
        ('root ::= "a" loop\nloop ::= "b" loop', "`loop` can never finish", 2, 1),
        ("root ::= root", "can never finish", 1, 1),
        ('\nroot ::= "a" []', "no text matches", 2, 1),
        ('root ::= "a"\nroot ::= "b"', "defined twice", 2, 1),
        ('root ::= ("a"\nx ::= "b"', "never closed", 1, 10),
        ('root ::= "a")', "closes nothing", 1, 13),
        ('root ::= "a', "never closed", 1, 10),
        ("root ::= [a", "never closed", 1, 10),
        ("root ::= [az-a]", "backwards", 1, 12),
        (r'root ::= "a\x4"', "exactly 2", 1, 12),
        (r"root ::= [\d]", "not an escape", 1, 11),
        (r'root ::= "\U00110000"', "last code point", 1, 11),
        ('root ::= "a"{3,2}', "swap", 1, 13),
        ('root ::= "a"{x}', "a count is written", 1, 13),
        ("root ::= * a", "nothing here to repeat", 1, 10),
        ("root ::= 'a'", "double quotes", 1, 10),
        ('root ::= Regex("a(")', "never closed", 1, 16),
        ("root ::= <[9-1]>", "token ids", 1, 10),
        ('start: "a"', "begins with a rule", 1, 1),
        ('root ::= x\nx = "a"', "name ::=", 2, 3),
    ],
)
def test_errors(text, words, line, column):
    check_error(gbnf.parse, text, words, line, column)


def test_a_branch_that_cannot_finish_is_dropped_with_a_warning():
    with pytest.warns(GrammarWarning, match="line 2, column 1: the rule `loop` can never finish"):
        grammar = mw.Grammar.from_gbnf('root ::= "a" | "b" loop\nloop ::= "c" loop')
    assert [text for text in ("a", "b", "bc") if grammar.matches(text)] == ["a"]


def test_another_root():
    check(gbnf.parse, 'root ::= x x\nx ::= "a"', ["a"], ["aa"], root="x")


def test_trace_labels_each_rule():
    node, rules = gbnf.trace('root ::= root "+" digit | digit\ndigit ::= [0-9]', Work())
    assert [(rule.name, rule.offset) for rule in rules] == [("root", 0), ("digit", 32)]
    assert {part.tag for part in all_nodes(node) if type(part) is Label} == {0, 1}


def test_formatting_is_not_in_the_key_but_all_else_is():
    key = gbnf.without_formatting
    assert key('root ::= "a"{1,2} b\nb ::= [c]') == key(
        '\ufeff# x\r\nroot::="a"{1, 2}\tb # y\r\n\r\nb ::= [c]\r\n'
    )
    different = [
        'x ::= "a b"',
        'x ::= "ab"',
        "x ::= a b",
        "x ::= ab",
        "x ::= [ #]",
        "x ::= [#]",
        'x ::= "',
        "x ::= '",
    ]
    assert len({tuple(key(text)) for text in different}) == len(different)
