"""The terminals that `%import` offers, as the texts that Lark takes for each."""

_INT = "[0-9]+"
_DECIMAL = rf"(?:{_INT}\.[0-9]*|\.{_INT})"
_EXPONENT = f"(?:[eE][+-]?{_INT})"
_FLOAT = f"(?:{_INT}{_EXPONENT}|{_DECIMAL}{_EXPONENT}?)"
_NUMBER = rf"(?:{_INT}(?:\.[0-9]*)?|\.{_INT}){_EXPONENT}?"
_STRING_BODY = r'(?:[^"\\\n]|\\.)*'

LIBRARIES = {
    "common": {
        "DIGIT": "[0-9]",
        "HEXDIGIT": "[0-9a-fA-F]",
        "INT": _INT,
        "SIGNED_INT": f"[+-]?{_INT}",
        "DECIMAL": _DECIMAL,
        "_EXP": _EXPONENT,
        "FLOAT": _FLOAT,
        "SIGNED_FLOAT": f"[+-]?{_FLOAT}",
        "NUMBER": _NUMBER,
        "SIGNED_NUMBER": f"[+-]?{_NUMBER}",
        "_STRING_INNER": ".*?",
        "_STRING_ESC_INNER": r"(?:[^\\\n]|\\.)*?",
        "ESCAPED_STRING": f'"{_STRING_BODY}"',
        "LCASE_LETTER": "[a-z]",
        "UCASE_LETTER": "[A-Z]",
        "LETTER": "[A-Za-z]",
        "WORD": "[A-Za-z]+",
        "CNAME": "[A-Za-z_][A-Za-z0-9_]*",
        "WS_INLINE": r"[ \t]+",
        "WS": r"[ \t\f\r\n]+",
        "CR": r"\r",
        "LF": r"\n",
        "NEWLINE": r"(?:\r?\n)+",
        "SH_COMMENT": "#.*",
        "CPP_COMMENT": "//.*",
        "SQL_COMMENT": "--.*",
        "C_COMMENT": r"/\*(?:[^*]|\*+[^*/])*\*+/",
    },
    "unicode": {"WS_INLINE": r"[ \t\xa0]+", "WS": r"[ \t\xa0\f\r\n]+"},
}
