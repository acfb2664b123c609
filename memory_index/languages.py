"""Which language a text is in, and which of its words say nothing of a topic."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cache

from stop_words import get_stop_words


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Each name is that of a list in stop-words, and of a Snowball stemmer if there is one.
LATIN = _words(
    """catalan czech danish dutch finnish french german hungarian indonesian italian norwegian polish portuguese
    romanian slovak spanish swedish turkish"""
)
# Other scripts need no guess. The first language gives the stemmer, and all of them the function words.
_BY_SCRIPT = {
    "ARABIC": ("arabic",),
    "CYRILLIC": ("russian", "ukrainian", "bulgarian"),
    "DEVANAGARI": ("hindi",),
    "GREEK": ("greek",),
    "HANGUL": ("korean",),
    "HEBREW": ("hebrew",),
}

# The library's English list has over a thousand words, `test` and `index` among them.
ENGLISH = _words(
    """a about after again all also am an and any are as at be because been before being both but by can could d
    did didn do does doesn doing don each for from had has have having he her here hers him his how i if im in into
    is isn it its just let lets ll m me more most my no nor not now of on once only or other our own please pls re s
    same she should so some such t than that the their them then there these they this those to too us ve very was
    we were what whats when where which while who whom why will with would you your"""
)
# Its other lists have a few words that a note may well be about.
_TOPICS = _words(
    """cuenta ejemplo empleo estado estados fuerza lugar modo parte salvo segundo tiempo total trabajo uso valor
    apontar caminho corrente desligado horas iniciar inicio ligado nome tempo tipo trabalho comprare lavoro persone
    stati stato début droite essai force mot nom parole passé personne personnes pièce point sujet valeur voie état
    beslut dag dagar dagarna nummer design email strana tema článek články clanek clanku článku www tel
    время времени год года году день жизнь имя люди мира процентов человек час часу рік року років людина екип месец"""
)
# These are words of English or of code too, so they are no sign of another language.
_LOOKALIKES = _words(
    """accord ad ada agar ai aide alas ale ali allen alt amp ans ante anterior ar asia asian aura av ba bare ben bin
    bis biz bland boa bra ca cam car care cat chi chose ci circa cite co col com come comment con conform contra coz
    cu cz da dan dank del dell di dice die dies dig din dir dire dock dog door dos dove dr due duo ed eg eli ella
    ellen em embargo encore end er era eras et eu ex exact face fan fare fi fin fine font ge go god gut ha hal halo
    ham hans hat hay hem hit hoe hon ie ii iii ill ind ini inn ins io iv ix jest kim lat len li lite ma man mare mate
    mayor meg men met mia mil min mine mint mitt mod mode mon mu multi nah ned non np nr nu num nun ob od ode oh ok
    okay oman one op os otto over pa pan par parole pe pendant per pl plus po pod pour pre pres primer pro prof proto
    pun quasi reeds saber sale salve sam sans sap sara sea sean seas sedan sem sense sent sex sig sin sine sit sob
    soc solo solos som son soy stare sub sue super ta tack tag take tan ten ti til till tim tom ton tot tout tue ty
    ul um under ur va vain vale van var vars vase ver versus vi via vice vii viii vol volt vs want war wong xi xii
    xiii xiv xv ya yang yo"""
)
# No library lists greetings and thanks.
_SMALL_TALK = _words(
    """hola buenos buenas días dias tardes noches gracias muchísimas mil ayuda favor vale perfecto genial adiós continúa
    olá ola oi dia boa tarde noite obrigado obrigada valeu ajuda tchau perfeito sim gràcies moltes
    bonjour bonsoir salut coucou merci beaucoup aide oui accord parfait plaît revoir journée
    ciao salve buongiorno buonasera grazie mille aiuto favore perfetto sì
    hallo moin servus guten morgen tag abend danke dank dankeschön vielen schön hilfe bitte gut genau tschüss klar
    hoi goedemorgen goedemiddag bedankt dankjewel hartelijk hulp alsjeblieft
    hej hei god morgon tack takk tak tusen mange hjälpen hjelpen hjælpen kiitos paljon huomenta avusta
    cześć witam dzień dobry dziękuję dziekuje dzięki pomoc proszę ahoj děkuji díky ďakujem szia köszönöm köszi
    bună mulțumesc merhaba selam günaydın teşekkürler teşekkür ederim halo terima kasih selamat pagi chào xin cảm ơn
    привет здравствуйте здравствуй добрый доброе утро день вечер спасибо большое огромное благодарю помощь отлично
    ладно ок продолжай привіт вітаю доброго ранку дякую допомогу здравей γεια σας σου καλημέρα ευχαριστώ πολύ
    مرحبا أهلا شكرا جزيلا السلام عليكم سلام ممنون שלום תודה רבה नमस्ते धन्यवाद शुक्रिया ok okay super"""
)
_UNSPACED_SMALL_TALK = re.compile(
    "[你您]好|[早晚]上好|[谢多感]谢|謝謝|非常|帮[助忙]|辛苦|再见|继续|好的|ありがとう|ございま[すし]|こんにちは|こんばんは"
    "|おはよう|よろしく|お願い|お疲れ様|안녕하세요|안녕|감사합니다|고맙습니다|고마워요?|สวัสดี|ขอบคุณ|ครับ|ค่ะ"
)
_VERB_ENDINGS = "てるくさつっう합습입니다세요해주"  # which the lists of whole words lack
# A word in the midst of running text: not part of a path, nor quoted, nor an item of a list such as `de, en, es`.
_PROSE_WORD = re.compile(r"(?<![^\s¿¡(*'’])[^\W\d_]+(?=['’]| +\S)")
_LETTERS = re.compile(r"[^\s!-/:-@\[-`{-¿\u0600-\u061f\u0964\u2000-\u303f\U0001f000-\U0001faff]+")
_NOT_ASCII_LETTER = re.compile(r"[^\W\x00-\x7f]")
_ACCENTED = re.compile("[ß-öø-ɏ]")


def may_be_foreign(text: str) -> bool:
    """Spare most English texts a closer look."""
    return bool(_NOT_ASCII_LETTER.search(text)) or not _signs().isdisjoint(re.findall("[a-z]{2,}", text.lower()))


def latin_languages(text: str, clues_needed: int = 2) -> list[str]:
    """Guess from the function words. Several languages may tie, and none means English or no telling."""
    words = {word.lower() for word in _PROSE_WORD.findall(text) if len(word) > 1 and not word.isupper()}
    lists = _latin_function_words()
    listed = lists.keys() & words
    is_accented = not text.isascii() and any(word.islower() for word in text.split() if _ACCENTED.search(word))
    clues = listed - ENGLISH - (frozenset() if is_accented else _LOOKALIKES)
    if not clues:
        return []
    votes = Counter(language for word in clues for language in lists[word])
    most = max(votes.values())
    if most + is_accented < clues_needed or most <= len(words & ENGLISH - listed):
        return []
    return sorted(language for language in votes if votes[language] == most)


def topical_spans(text: str) -> Iterator[tuple[int, int, frozenset[str]]]:
    """Yield the stretches that are more than small talk, each with the function words of its Latin-script language."""
    if not may_be_foreign(text):
        yield 0, len(text), frozenset()
        return
    context = latin_languages(text)
    for line in re.finditer(".+", text):
        if not _is_small_talk(line[0]):
            languages = latin_languages(line[0]) or (context if context and not _shows_english(line[0]) else [])
            yield *line.span(), function_words(*languages)


@cache
def function_words(*languages: str) -> frozenset[str]:
    return frozenset(word.lower() for language in languages for word in get_stop_words(language)) - _TOPICS


def script_languages(word: str) -> tuple[str, ...]:
    return _BY_SCRIPT.get(_script(word[0]), ())


@cache
def grammar_characters() -> frozenset[str]:
    """Give the characters of which Chinese, Japanese and Korean make their function words."""
    kana = re.findall("[ぁ-ん]", "".join(function_words("japanese")))
    return function_words("chinese") | {*kana, *_VERB_ENDINGS}


def languages_of(text: str) -> set[str]:
    """Name the text's script if that is not Latin, or else its likeliest languages. Give none for English."""
    scripts = Counter(_script(letter) for letter in text if letter.isalpha())
    latin = scripts.pop("LATIN", 0)
    # Code and names are in Latin letters whatever the language.
    return {scripts.most_common(1)[0][0]} if 3 * scripts.total() > latin else set(latin_languages(text))


def _is_small_talk(line: str) -> bool:
    """Tell a greeting or a thank-you in another language than English."""
    rest, unspaced = (line, 0) if line.isascii() else _UNSPACED_SMALL_TALK.subn(" ", line)
    words = set(_LETTERS.findall(rest.lower()))
    if not unspaced and not (words & _SMALL_TALK) - _LOOKALIKES - _TOPICS:
        return False
    return all(
        word in function_words(*(script_languages(word) or LATIN)) or set(word) <= grammar_characters()
        for word in words - _SMALL_TALK - ENGLISH
    )


def _shows_english(line: str) -> bool:
    return any(word in ENGLISH and word not in _latin_function_words() for word in line.lower().split())


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


@cache
def _signs() -> frozenset[str]:
    return _SMALL_TALK.union(_latin_function_words()) - ENGLISH - _LOOKALIKES


@cache
def _latin_function_words() -> dict[str, list[str]]:
    languages: dict[str, list[str]] = {}
    for language in LATIN:
        for word in function_words(language):
            languages.setdefault(word, []).append(language)
    return languages
