"""Finds the secrets in a text. It goes by their look alone, and so cannot find them all.

The patterns are memhint's own: detect-secrets takes 0.11 s to start, which is almost half of a hook. Each repeat is
bounded or possessive, and what an unbounded one reads is not read again, so time is linear.
"""

import re
from collections.abc import Callable, Iterator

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
_PASSWORD = r"pass(?:word|wd|phrase)|(?<=[_-])(?:pass|pw)|pwd|identified(?: with \w{1,40})? by"
_TOKEN = r"secret(?:_key_base)?|token|credentials?|(?<=[_-])(?:auth|pat)|key|(?<=[?&])sig(?:nature)?"
_BREAK = r"(?:\r?\n|(?:\\r)?\\n)"  # also as JSON spells it
_SPACE = rf"(?: |{_BREAK})"
_GAP = r"(?:\s|\\[rnt]){0,80}+"
# What may stand between a secret's name and its value.
_SIGNS = "|".join(
    [
        r"(?P<variable>(?<=[A-Z])=(?=[!-~]))",
        rf"(?P<pair>(?:,|</\w{{1,20}}>)?{_GAP}[\\\"'<]{{0,2}}(?i:(?:parameter)?value|string)[\\\"']{{0,2}} ?[:=>] ?)",
        rf"(?P<argument>(?:,|(?: = )?\(|\)? (?:\|\||\?\?|or)){_GAP}(?:default ?= ?)?(?=\\?[\"'`]))",
        rf"(?P<below>:\*{{0,2}}(?: [|>][+-]?)? *+{_BREAK}{_GAP}(?:```\w{{0,12}}{_GAP})?(?![\w-]{{1,80}}+(?::|=\S)))",
        r"[ \t]{0,40}+(?::=|=>|=(?!=)|:(?: str =| [|>][+-]?(?= )|(?!:))|：|(?<= )\|(?= ))\*{0,2}+[ \t]{0,40}+",
        rf"(?:{_SPACE}(?:for|of|on|to)(?:{_SPACE}[\w.@-]{{1,40}}){{1,4}}?)?{_SPACE}(?:is|was|to)(?: now)?:?{_SPACE}",
        rf">{_GAP}(?:<!\[CDATA\[)?| ",
    ]
)
# A generated password may hold any sign, up to the next space, field or setting.
_UNBROKEN = rf"""(?:\\?["'`])?(?P<word>[!-~]{{8}}(?:(?!{_BREAK}|\\?",|</\w+>|[&;,]\w{{4,40}}=)[!-~]){{0,292}}+)"""
_SETTING = (
    rf"(?i:(?=[pstcaki])(?:(?P<password>{_PASSWORD})|(?P<token>{_TOKEN})))"
    r"(?:_?\d|_(?:PROD|STAGING|DEV|TEST)[A-Z]{0,8})?"
    rf"""(?P<sign>[\\"'`*\]]{{0,3}}(?:{_SIGNS}))"""
    rf"(?={_UNBROKEN}|)(?={_VALUE}|)"  # looked at only, as it may hold the next setting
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
    r"|sqlcmd\b[^\n|;&]{0,200}? -P |-pass(?:in|out)? pass:|ConvertTo-SecureString (?:-String )?)"
)
_PLACEHOLDER = re.compile(
    r"[\W_]*\Z|(?:~|\.{0,2})/[\w.-]+(?:/|\Z)|\w+://|[A-Z]+(?:_[A-Z]+)+\Z"
    r"|(?i:(?:your|example|placeholder)[_ -][a-z_ -]*\Z|[a-z_-]{0,12}(?:x{3,8}|\.\.\.|\*{3,})\Z)"
)
_STANDS_IN = re.compile(rf"\$[{{(]|\$[A-Z_]+\d?\b|\$[a-z_]+\Z|%\w+%|%[s(]|[<\[{{(]|{_PLACEHOLDER.pattern}")
_CODE = re.compile(
    r"[&*]?[A-Za-z_]\w*(?:(?:\??\.|::|->)[A-Za-z_]\w*)*!?(?:[(\[]|<[A-Za-z])|(?:[A-Za-z_]+\??\.)+[^\W\d]+\d?\Z"
)
_WHOLLY_STANDS_IN = re.compile(
    r"(?:\$\{(?:[A-Z_]{3}|[a-z_]{3}|\{).*|\$\([a-z]{2,}|\$(?:[A-Z_]+\d?|[a-z_]+)|%\w+%|%\(\w+\)s"  # a variable
    r"|[<\[{(]+(?:[A-Z_-]+|[a-z_.-]+)"  # a blank to fill in
    r"|[a-z_.]{3,}[(\[][\w\\\"'.]*|[\w.]+\.[A-Z_]+|[a-z_.]+[,)]"  # a call, a constant or an argument
    r")[\\\"'`.,;)\]}>]*"
)
# What is said of a password or a token: its type, its state, and how it is hashed, signed or encoded.
_NO_VALUE = re.compile(
    r"(?i:(?:true|false|null|none|undefined|empty|unset|string|secretstr|bytes|text|bool(?:ean)?|number|required"
    r"|optional|missing|invalid|incorrect|wrong|expired|unchanged|hidden|await|pass(?:word|ed)?|token|secret|stdin"
    r"|prompt|hashed|salted|encrypted|encoded|generated|rotated|revoked|disabled|plaintext|signed|based"
    r"|argon2(?:id?|d)?|(?:b|s|yes)crypt|pbkdf2|scram|hmac|md5|blake[23][bs]?|gcm|cbc|(?:ed|x)25519|x\.?509"
    r"|(?:sha3?|aes|rsa|[hrep]s|chacha|poly)-?(?:1|2|3|20|128|192|256|384|512|1305|2048|4096)|pkcs#?\d\d?"
    r"|base(?:32|58|64)(?:url)?|utf-?8|uuid(?:v?\d)?|oauth(?:2|2\.0)?|jwt|1password"
    r"|[a-z]{1,2}\d{2,3}k_[a-z]+|v\d)(?:[-_/+](?=\w)|\Z))+\Z"
)
PLAIN_WORDS = re.compile(r"(?:[A-Z]?[a-z]++|[A-Z]++|[^\W\dA-Za-z]|[ ./'’,-])++\Z")
_NAME = re.compile(r"[a-z./-]+")
_VERSIONED_NAME = re.compile(r"(?:[a-z]{2,12}[_-]){1,4}v\d\d?")
_LONG_VALUE, _REST = 290, re.compile(r"[\w+/=.%-]+")  # a value is judged by its opening, and hidden to its end
_RUN = re.compile(r"[a-z]+|[A-Z]+|\d+")
_RANDOM_RUN = 2.3  # characters, on average: the runs of words are longer

Span = tuple[int, int]
Check = Callable[[re.Match[str], str], bool]


def _is_random(text: str) -> bool:
    """Tell letters that were drawn by chance from words: both cases are common, and they change all the time."""
    runs = _RUN.findall(text)
    upper, lower = (sum(len(run) for run in runs if is_one(run)) for is_one in (str.isupper, str.islower))
    in_words = sum(len(run) for run in runs if len(run) > 2 and run.islower())
    is_spelled = in_words > 0.5 * len(text) or sum(map(len, runs)) > _RANDOM_RUN * len(runs)
    return min(upper, lower) >= 0.1 * len(text) and not is_spelled


def _is_mixed(text: str) -> bool:
    """Tell whether it is more than words, a number or a version."""
    return bool(re.search(r"[^\W\d_]", text)) and not PLAIN_WORDS.match(text) and not re.fullmatch(r"v[\d.]+", text)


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
    is_words = (
        PLAIN_WORDS.match(value) and len(value) < 20 and not _is_random(value) and not _is_cut(found, found.end())
    )
    return _is_given(found, value) and not is_words and not _CODE.match(value)


def _is_unnamed_key(found: re.Match[str], value: str) -> bool:
    before = found.string[max(0, found.start() - 12) : found.start()]
    is_public = re.search(r"(?:base64,|h1:|SHA256:|ssh-\w+ )\Z", before) or re.match(r"sha\d+-", value)
    is_file = re.match(r"\.[a-z]{1,8}\b", found.string[found.end() : found.end() + 10])
    body = re.sub(r"\A[a-z]+[_-]", "", value)  # an id, such as a request's, is shorter without its label
    return len(body) >= 32 and not is_public and not is_file and _is_random(body)


def _names_a_secret(found: re.Match[str]) -> bool:
    name = found.string[max(0, found.start() - 16) : found.start("sign")]
    return (found["token"] or "").lower() != "key" or bool(_KIND_OF_KEY.search(name))


def _is_generated(found: re.Match[str], word: str) -> bool:
    """Tell whether all up to the next space is a secret, although it may begin as code or a stand-in does."""
    is_assigned = found["pair"] or found["sign"].strip("\\\"'`*] ") in ("=", ":")
    if not (is_assigned and _names_a_secret(found)) or _WHOLLY_STANDS_IN.fullmatch(found["word"]):
        return False
    if _PLACEHOLDER.match(word) or _NO_VALUE.match(word) or _NAME.fullmatch(word):
        return False
    runs = _RUN.findall(word)
    is_noise = len(runs) >= 4 and sum(map(len, runs)) <= _RANDOM_RUN * len(runs) and not PLAIN_WORDS.match(word.lower())
    return bool(found["variable"]) or is_noise or len(set(word) & set("!#$%&*@^~|")) >= 3


def _is_setting(found: re.Match[str], value: str) -> bool:
    """Decide by the name, the sign and the value: the less the first two say, the odder the value must look."""
    text = found.string
    sign = found["sign"].strip("\\\"'`*]")
    is_quoted = bool(found["quoted"])
    name = text[max(0, found.start() - 40) : found.start("sign")]
    end = found.end() + len(value)
    if not _names_a_secret(found) or len(value) < 3 or _STANDS_IN.match(value) or _NO_VALUE.match(value):
        return False
    if _CODE.match(value) and not is_quoted:
        return False
    if found["pair"] or found["argument"] or found["below"]:
        # A list, a call or a paragraph may go on with anything, unless the name is a variable's or the value indented.
        is_sure = found["pair"] or name[-4:].isupper() or sign.endswith("  ")
        sign = ":" if is_sure else " "
    if (found["password"] or "").endswith(" by") and not is_quoted:
        return False  # "identified by sha1sum" is prose
    if found["token"] and "=" not in sign and _VERSIONED_NAME.fullmatch(value):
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
    is_beside = not (found["argument"] or found["below"])
    return is_beside and (is_quoted or value.isdecimal()) and len(value) >= 6 and not is_name


_RULES: list[tuple[re.Pattern[str], Check]] = [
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


def secret_spans(text: str) -> Iterator[Span]:
    for pattern, is_secret in _RULES:
        done = 0
        for found in pattern.finditer(text):
            for start, value in _values(found, is_secret) if found.end() > done else ():
                rest = _REST.match(text, start + len(value)) if len(value) >= _LONG_VALUE else None
                done = rest.end() if rest else start + len(value)
                yield start, done


def _values(found: re.Match[str], is_secret: Check) -> Iterator[tuple[int, str]]:
    """Yield a match's secret, and where it starts. What closes the sentence or the element is no part of it."""
    groups = found.groupdict()
    if (word := (groups.get("word") or "").rstrip(".)]}*:,;\\\"'`")) and _is_generated(found, word):
        yield found.start("word"), word
    for group in filter(groups.get, ("secret", "quoted", "bare")):
        value = groups[group].partition("</")[0].rstrip(".)]}*:") if group == "bare" else groups[group]
        if value and is_secret(found, value):
            yield found.start(group), value
