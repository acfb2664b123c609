"""Takes secrets out of text that is to be stored or sent. It goes by their look alone, and so cannot find them all.

The patterns are memhint's own, since the scanners' are too slow for a hook. Each repeat is bounded or possessive, and
what an unbounded one reads is not read again, so time is linear.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from ranker.state import State

MASK = "[redacted]"
_GRAM = 4  # characters, by which a piece of a known secret is recognised
_PIECE = 8  # from this length, even inside another word
_CUT = r"(?:…|\n\.\.\.\n)"  # how memhint ends what it has shortened, as descriptions and older records may be
_QUOTED = r"""\\?(?P<quote>["'`])(?P<quoted>(?:\\[^"'\n]|(?!(?P=quote))[^\\\n…]){1,300}+)"""
_BARE = r"""(?P<bare>(?:[^\s"'`\\…&;,]|[&;,](?=[^\s"'`\\…])(?![\w.-]{1,40}=)){1,300}+)"""
_VALUE = f"(?:{_QUOTED}|{_BARE})"

_PRIVATE_KEY = r"[A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_PEM = (
    rf"-----BEGIN{_PRIVATE_KEY}(?P<secret>(?:[^-]|-(?!----)){{16,}}+(?=-----END)"
    rf"|(?:(?:\s|\\[nr])*+(?:[A-Za-z\d+/=]{{16,}}+|[A-Za-z\d+/=]++(?={_CUT})|(?:Proc-Type|DEK-Info): \S++))++)"
)
_PREFIXES = (
    r"gh[pousr]_|github_pat_|gl(?:pat|rt|dt|ptt)-|sk-|[sr]k_(?:live_|test_)?|whsec_|xox[abceprs]-|xapp-|AIza|ya29\."
    r"|GOCSPX-|hf_|npm_|pypi-|do[opr]_v1_|shp(?:at|ca|pa|ss)_|SG\.|gsk_|xai-|pplx-|r8_|lin_api_|ntn_|hv[sb]\.|sbp_"
    r"|dckr_pat_|tskey-|dapi(?=[\da-f]{8})|AGE-SECRET-KEY-|ATATT|PMAK-|sntry[su]_|glsa_|nvapi-|eyJ"
)
_PASSWORD = r"pass(?:word|wd|phrase)|(?<=[_-])(?:pass|pw)|pwd"
_TOKEN = r"secret(?:_key_base)?|token|credentials?|(?<=[_-])(?:auth|pat)|key|(?<=[?&])sig(?:nature)?"
_SETTING = (
    rf"(?i:(?=[pstcak])(?:(?P<password>{_PASSWORD})|(?P<token>{_TOKEN})))"
    r"(?:_?\d|_(?:PROD|STAGING|DEV|TEST)[A-Z]{0,8})?"
    r"""(?P<sign>[\\"'`*\]]{0,3}(?:[ \t]{0,40}+(?::=|=>|=(?!=)|:(?: str =|(?!:))|：|(?<= )\|(?= ))"""
    r"\*{0,2}+[ \t]{0,40}+|>"
    r"|(?: (?:for|of|on|to)(?: [\w.@-]{1,40}){1,4}?)? (?:is|was|to)(?: now)?:? | ))"
    rf"(?={_VALUE})"  # looked at only, as it may hold the next setting
)
_KIND_OF_KEY = re.compile(
    r"(?:(?i:api|access|secret|private|signing|encryption|account|auth|licen[cs]e|master|client|app|subscription)"
    r"[_ -]?(?i:key)|[A-Z]_KEY|[?&]key)\Z"
)
_CRUMB = r"""[\w.-]{1,60}=[^\s"'`;\\)]++"""  # of a cookie
_FLAG = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*\Z")
_SHORT_FLAG = (
    r"(?:(?:mysql|mariadb)\w{0,8}(?: [^\n|;&]{0,200}?)? -p|sshpass -p ?|redis-cli\b[^\n|;&]{0,200}? -a "
    r"|(?:(?:docker|podman|registry|az|oc) login|mongo(?:sh|dump|restore)?)\b[^\n|;&,]{0,200}? -p "
    r"|sqlcmd\b[^\n|;&]{0,200}? -P |-pass(?:in|out)? pass:)"
)
_STANDS_IN = re.compile(
    r"\$[{(]|\$[A-Z_]+\d?\b|\$[a-z_]+\Z|%\w+%|%[s(]|[<\[{(]|[\W_]*\Z|(?:~|\.{0,2})/[\w.-]+(?:/|\Z)|\w+://"
    r"|(?i:(?:your|example|placeholder)[_ -][a-z_ -]*\Z|[a-z_-]{0,12}(?:x{3,8}|\.\.\.|\*{3,})\Z)"
    r"|[A-Z]+(?:_[A-Z]+)+\Z"
)
_CODE = re.compile(
    r"[&*]?[A-Za-z_]\w*(?:(?:\??\.|::|->)[A-Za-z_]\w*)*!?(?:[(\[]|<[A-Za-z])|(?:[A-Za-z_]+\??\.)+[^\W\d]\w*\Z"
)
_NO_VALUE = re.compile(
    r"(?i:true|false|null|none|undefined|empty|unset|string|secretstr|bytes|text|bool(?:ean)?|number|required|optional"
    r"|missing|invalid|incorrect|wrong|expired|unchanged|hidden|await|pass(?:word|ed)?|token|secret|stdin|prompt)\Z"
)
_PLAIN = re.compile(r"(?:[A-Z]?[a-z]++|[A-Z]++|[^\W\dA-Za-z]|[ ./'’,-])++\Z")
_LONG_VALUE, _REST = 290, re.compile(r"[\w+/=.%-]+")  # a value is judged by its opening, and hidden to its end
_RUN = re.compile(r"[a-z]+|[A-Z]+|\d+")
_WORD = re.compile(rf"""[^\s"'`,;:=()<>\[\]{{}}…]{{{_GRAM},}}""")

Span = tuple[int, int]


def _is_random(text: str) -> bool:
    """Tell letters that were drawn by chance from words: both cases are common, and they change all the time."""
    runs = _RUN.findall(text)
    upper, lower = (sum(len(run) for run in runs if is_one(run)) for is_one in (str.isupper, str.islower))
    in_words = sum(len(run) for run in runs if len(run) > 2 and run.islower())
    is_spelled = in_words > 0.5 * len(text) or sum(map(len, runs)) > 2.3 * len(runs)
    return min(upper, lower) >= 0.1 * len(text) and not is_spelled


def _is_mixed(text: str) -> bool:
    """Tell whether it is more than words, a number or a version."""
    return bool(re.search(r"[^\W\d_]", text)) and not _PLAIN.match(text) and not re.fullmatch(r"v[\d.]+", text)


def _always(found: re.Match[str], value: str) -> bool:
    return True


def _is_given(found: re.Match[str], value: str) -> bool:
    return not _STANDS_IN.match(value)


def _is_cut(found: re.Match[str], end: int) -> bool:
    return found.string.startswith(("…", "\n...\n"), end)


def _is_token(found: re.Match[str], value: str) -> bool:
    body = found["body"]
    if _is_cut(found, found.end()):
        return not re.fullmatch(r"[a-z_-]{4,}", body)
    is_unbroken = re.search(r"[^\W_]{20}|(?=[A-Za-z]{0,11}\d)[^\W_]{12}", body)
    return len(body) >= 16 and bool(is_unbroken or _is_random(body))


def _is_credential(found: re.Match[str], value: str) -> bool:
    is_words = _PLAIN.match(value) and len(value) < 20 and not _is_random(value) and not _is_cut(found, found.end())
    return _is_given(found, value) and not is_words and not _CODE.match(value)


def _is_unnamed_key(found: re.Match[str], value: str) -> bool:
    before = found.string[max(0, found.start() - 12) : found.start()]
    is_public = re.search(r"(?:base64,|h1:|SHA256:|ssh-\w+ )\Z", before) or re.match(r"sha\d+-", value)
    is_file = re.match(r"\.[a-z]{1,8}\b", found.string[found.end() : found.end() + 10])
    body = re.sub(r"\A[a-z]+[_-]", "", value)  # an id, such as a request's, is shorter without its label
    return len(body) >= 32 and not is_public and not is_file and _is_random(body)


def _is_setting(found: re.Match[str], value: str) -> bool:
    """Decide by the name, the sign and the value: the less the first two say, the odder the value must look."""
    text, sign, is_quoted = found.string, found["sign"].strip("\\\"'`*]"), bool(found["quoted"])
    name, end = text[max(0, found.start() - 40) : found.start("sign")], found.end() + len(value)
    if (found["token"] or "").lower() == "key" and not _KIND_OF_KEY.search(name[-16:]):
        return False
    if len(value) < 3 or _STANDS_IN.match(value) or _NO_VALUE.match(value) or (_CODE.match(value) and not is_quoted):
        return False
    is_flag, is_password = bool(_FLAG.search(name)), bool(found["password"])
    is_assigned = "=" in sign or sign.strip() in (":", "：") or is_flag

    # Letters with digits or signs, which is seldom anything else.
    if _is_mixed(value) and " " not in value:
        if is_assigned:
            return len(value) >= (4 if is_password else 6) or _is_cut(found, end)
        is_odd = re.search(r"\d" if sign == " " else r"[\d!@#$%^&]", value)
        return bool(is_odd) and value.isascii() and len(value) >= (6 if is_password else 16 if sign == " " else 12)

    # Mere words or digits, which may as well be prose or the name of a variable.
    is_literal = is_quoted or ((sign == "=" or is_flag) and not text.startswith((",", ")"), end))
    if not is_password:
        is_long = len(value) >= (8 if sign == "=" and "_" not in value else 16) and not re.search("[ ./]", value)
        return is_assigned and is_long and (is_literal or (sign != " = " and not re.search("[_A-Z]", value)))
    if is_flag and sign == " " and not is_quoted:
        return len(value) >= 7 or _is_cut(found, end)  # "the --password flag" is prose
    if is_assigned:
        is_all = value.count("-") > 1 or bool(re.match(r"\.? ?\Z|\.?\n|…", text[end : end + 2]))
        return is_literal or (is_all and len(value) >= 6 and "=" not in sign)
    is_name = re.search("[_./ ]" if sign == " " else "[_./]", value)
    return (is_quoted or value.isdecimal()) and len(value) >= 6 and not is_name


_RULES: list[tuple[re.Pattern[str], Callable[[re.Match[str], str], bool]]] = [
    (re.compile(pattern, re.ASCII), is_secret)
    for pattern, is_secret in (
        (_PEM, _always),
        (rf"\n(?P<secret>[A-Za-z\d+/=]++)(?=\n-----END{_PRIVATE_KEY})", _always),  # the rest is in another block
        (
            rf"(?:(?<![A-Za-z\d])|(?<=\\n))(?P<secret>(?:{_PREFIXES})(?P<body>[\w-]++(?:\.[\w-]{{8,}}+|\.[\w-]++(?=…))*+))",
            _is_token,
        ),
        (rf"(?P<secret>A[KS]IA(?:[A-Z\d]{{16}}\b|[A-Z\d]{{1,15}}(?={_CUT})))", _always),
        (r"(?:slack\.com/(?:services|workflows)|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]++)", _always),
        (
            rf"""://[^\s:/@\[]{{0,100}}+:(?!\d{{1,5}}[/?#,)…])"""
            rf"""(?P<secret>[^\s@"'`…]{{1,300}}+(?:@[^\s@/"'`…]{{1,100}}+(?=@)){{0,4}}+)(?:@|{_CUT})""",
            _is_given,
        ),
        (r"://(?P<secret>[^\W_]{20,200}+)(?::[\w-]{0,20})?@", _always),
        (
            r"""(?:uthorization|UTHORIZATION)[\\"'\]]{0,3} ?[:=] ?\\?["'`]?"""
            r"(?:(?i:bearer|basic|token|bot|api-?key|negotiate) )?(?P<secret>[\w.~+/=:|-]++)",
            _is_credential,
        ),
        (r"[Bb]earer (?P<secret>[\w.~+/=|-]{12,}+)", _is_credential),
        (rf"""(?:[Cc]ookie["']?: ["']?|--cookie ["']?)(?P<secret>{_CRUMB}(?:; {_CRUMB})*+)""", _always),
        (rf""" (?:-u ?|--(?:proxy-)?user[ =])\\?["']?[\w.@+-]{{1,100}}+:(?!\d{{1,5}}\b){_VALUE}""", _is_given),
        (rf"{_SHORT_FLAG}(?!-|\d{{1,5}}\b){_VALUE}", _is_given),
        (_SETTING, _is_setting),
        (r"(?<![\w+/-])(?P<secret>[\w+/-]{32,}+={0,2})", _is_unnamed_key),
    )
]


def _secrets_in(text: str) -> Iterator[Span]:
    for pattern, is_secret in _RULES:
        done = 0
        for found in pattern.finditer(text):
            groups = found.groupdict()
            group = next(name for name in ("secret", "quoted", "bare") if groups.get(name))
            value, start = groups[group], found.start(group)
            if group == "bare":  # what closes the sentence or the element is no part of it
                value = value.partition("</")[0].rstrip(".)]}*:")
            if value and start >= done and is_secret(found, value):
                rest = _REST.match(text, start + len(value)) if len(value) >= _LONG_VALUE else None
                yield start, (done := rest.end() if rest else start + len(value))


@dataclass(frozen=True)
class _Scan:
    masked: str
    grams: frozenset[str]  # of its secrets
    words: frozenset[str]  # outside them, if it has any

    def without_pieces(self, text: str) -> str:
        return _WORD.sub(lambda word: self._in_word(word[0]), text)

    def _in_word(self, word: str) -> str:
        """Mask it if it is a piece of a secret, or else any long piece that it holds."""
        if self.grams.isdisjoint(word[at : at + _GRAM] for at in range(0, len(word), _PIECE - _GRAM)):
            return word
        known, parts, done = "".join("01"[gram in self.grams] for gram in _grams(word)), [], 0
        for found in re.finditer("1+", known):
            start, end = max(found.start(), done), found.end() + _GRAM - 1
            piece = word[start:end]
            # A password that is a word, such as the database's name, is not hidden where it is only that word.
            is_public = _PLAIN.match(piece) and self.words.issuperset(re.findall(r"[^\W_]+", piece))
            if (len(piece) >= _PIECE or piece == word.rstrip(".")) and not is_public:
                parts += [word[done:start], MASK]
                done = end
        return "".join([*parts, word[done:]])


@lru_cache(maxsize=16)  # a run stores and sends one state in several forms
def _scan(text: str) -> _Scan:
    parts, grams, done = [], set[str](), 0
    for start, end in sorted(_secrets_in(text)):
        if start >= done:
            parts += [text[done:start], MASK]
        if end > done:
            grams.update(_grams(text[max(start, done - _GRAM) : end]))
        done = max(done, end)
    masked = "".join([*parts, text[done:]])
    return _Scan(masked, frozenset(grams), frozenset(re.findall(r"[^\W_]+", masked) if grams else ()))


def _grams(text: str) -> Iterator[str]:
    return (text[at : at + _GRAM] for at in range(len(text) - _GRAM + 1))


def redact(text: str, *sources: str) -> str:
    """Put MASK for each secret, and for each piece of one that stands alone.

    Call it before a text is cut or reworded. Where it is too late for that, give what the text was made from.
    """
    scans = [scan for scan in map(_scan, dict.fromkeys([*sources, text])) if scan.grams]
    masked = _scan(text).masked
    for scan in scans:
        masked = MASK.join(map(scan.without_pieces, masked.split(MASK)))
    return masked


def redact_state(state: State) -> State:
    """Redact each part in the light of the whole, since a secret may be named in one and repeated in another."""

    def safe(text: str) -> str:
        return redact(text, state.given, state.raw, state.text)

    turns = tuple(replace(turn, text=safe(turn.text)) for turn in state.turns)
    return replace(state, summary=safe(state.summary), turns=turns, given=safe(state.given), raw=safe(state.raw))


def redact_all(value: Any, *sources: str) -> Any:
    """Redact each text in what JSON could hold, but for the paths of notes, which must still open."""
    if isinstance(value, dict):
        return {key: one if key == "path" else redact_all(one, *sources) for key, one in value.items()}
    if isinstance(value, list):
        return [redact_all(one, *sources) for one in value]
    return redact(value, *sources) if isinstance(value, str) else value
