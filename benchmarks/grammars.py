"""Workloads of our own: grammars that defeat a lexer, and very long outputs. Texts are seeded."""

import json
import random

from benchmarks.cases import make_case

_PROSE = """the river rose after three days of rain and the ferry stayed at its mooring while farmers moved
sheep to higher ground near the old mill where a surveyor had marked every flood since the bridge was built"""
_WORDS = _PROSE.split()

XML = r"""
root      ::= prolog? element space
prolog    ::= "<?xml" attribute* space "?>" space
element   ::= "<" name attribute* space ( "/>" | ">" content "</" name space ">" )
content   ::= ( character | entity | element | comment )*
attribute ::= gap name space "=" space ( "\"" ( [^<&"] | entity )* "\"" | "'" ( [^<&'] | entity )* "'" )
comment   ::= "<!--" ( [^-] | "-" [^-] )* "-->"
entity    ::= "&" ( name | "#" [0-9]+ ) ";"
character ::= [^<&]
name      ::= [a-zA-Z_] [a-zA-Z0-9_.:-]*
gap       ::= [ \t\n] space
space     ::= [ \t\n]{0,20}
"""

# Left-recursive, with no precedence and with keywords that are also names.
SQL = r"""
root    ::= query ws ";"
query   ::= "SELECT" sp columns sp "FROM" sp tables where? ( sp "GROUP BY" sp columns )? order?
where   ::= sp "WHERE" sp expr
order   ::= sp "ORDER BY" sp expr ( sp ( "ASC" | "DESC" ) )? ( sp "LIMIT" sp number )?
columns ::= column | columns ws "," ws columns
column  ::= "*" | expr | expr sp ( "AS" sp )? name
tables  ::= name ( sp name )? | tables ws "," ws tables | tables sp "JOIN" sp tables sp "ON" sp expr
expr    ::= expr ws sign ws expr | expr sp word sp expr | "NOT" sp expr | "(" ws ( expr | query ) ws ")"
          | name ws "(" ws columns ws ")" | name ( "." name )? | number | string
sign    ::= "+" | "-" | "*" | "/" | "=" | "<>" | "<" | ">" | "<=" | ">="
word    ::= "AND" | "OR" | "LIKE" | "IN"
name    ::= letter | name letter | name digit
letter  ::= [a-zA-Z_]
number  ::= digit+ ( "." digit+ )?
digit   ::= [0-9]
string  ::= "'" ( [^'] | "''" )* "'"
sp      ::= [ \n] ws
ws      ::= ( [ \n] ws )?
""".replace("\n          |", " |")

CSV = r"""
root    ::= record ( newline record )* newline?
record  ::= field ( "," field ){4}
field   ::= quoted | plain
quoted  ::= "\"" inner* "\""
inner   ::= [^"] | "\"\""
plain   ::= char{0,60}
char    ::= [^,"\r\n]
newline ::= "\r"? "\n"
"""

RIGHT_RECURSIVE = r"""
root  ::= word tail
tail  ::= "." | " " word tail
word  ::= [a-z] word | [a-z]
"""

JSON = r"""
root     ::= object
value    ::= object | array | string | number | "true" | "false" | "null"
object   ::= "{" ws ( members ws )? "}"
members  ::= string ws ":" ws value ( ws "," ws members )?
array    ::= "[" ws ( elements ws )? "]"
elements ::= value ( ws "," ws elements )?
string   ::= "\"" ( [^"\\\x00-\x1f] | "\\" ( ["\\/bfnrt] | "u" [0-9a-fA-F]{4} ) )* "\""
number   ::= "-"? ( "0" | [1-9] [0-9]* ) ( "." [0-9]+ )? ( [eE] [-+]? [0-9]+ )?
ws       ::= [ \t\r\n]{0,20}
"""


def _phrase(rng, count):
    return " ".join(rng.choices(_WORDS, k=count))


def hard_grammars():
    rng = random.Random(0)
    entries = "".join(
        f"  <entry id=\"e{n}\" topic='{_phrase(rng, 2)}'>\n    <title>{_phrase(rng, 4)} &amp; more</title>\n"
        f"    <!-- {_phrase(rng, 3)} -->\n    <body>{_phrase(rng, 25)} <b>{_phrase(rng, 2)}</b><br/></body>\n"
        "  </entry>\n"
        for n in range(4)
    )
    queries = [
        "SELECT c.name, SUM(o.price * o.quantity) AS spent FROM customers c JOIN orders o"
        " ON o.customer_id = c.id WHERE c.country = 'Norway' AND o.price > 12.5 OR NOT c.name LIKE 'O''Neil%'"
        " GROUP BY c.name ORDER BY spent DESC LIMIT 10;",
        "SELECT title, width * height - 2 * (margin + border) area FROM pictures WHERE owner IN"
        " (SELECT id FROM people WHERE note <> 'moved away after the flood' AND age >= 18);",
    ]
    rows = "".join(
        f'{n},{_phrase(rng, 2)},"{_phrase(rng, 6)}, ""{_phrase(rng, 2)}""",'
        f"{rng.random():.3f},{_phrase(rng, 5)}\n"
        for n in range(10)
    )
    return [
        make_case(
            "xml-gbnf", "gbnf", XML, [f'<?xml version="1.0"?>\n<log>\n{entries}</log>\n'], ["<a>1 < 2</a>"]
        ),
        make_case("ambiguous-sql-gbnf", "gbnf", SQL, queries, ["SELECT a FROM b WHERE (1;"]),
        make_case("csv-gbnf", "gbnf", CSV, [rows], ["a,b,c\n"]),
    ]


def long_outputs(tokens):
    """Outputs of at least that many tokens."""
    rng = random.Random(0)
    records = [{"id": n, "note": _phrase(rng, 8), "tags": [True, n / 4]} for n in range(tokens // 25)]
    listed = json.dumps({"records": records})
    keyed = json.dumps({f"{rng.choice(_WORDS)}_{n}": _phrase(rng, 3) for n in range(tokens // 10)})
    return [
        make_case("right-recursive GBNF", "gbnf", RIGHT_RECURSIVE, [_phrase(rng, tokens) + "."]),
        make_case("JSON GBNF, long array", "gbnf", JSON, [listed]),
        make_case("JSON Schema, long array", "json_schema", {"type": "object"}, [listed]),
        make_case("JSON Schema, many keys", "json_schema", {"type": "object"}, [keyed]),
    ]
