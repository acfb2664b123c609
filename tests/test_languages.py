"""Notes and requests in other languages than English, and words that are spelled a little apart."""

import os
import pty
import shutil
import subprocess

import pytest
from helpers import COMMAND, EXAMPLES, best, hinted_names, memhint, rank, write
from stand_ins import StandInEmbedder, report_on

from memory_index import variants
from ranker.settings.config import load_settings

NOTES = {
    "es.md": "# Copias de seguridad\n\nLas copias de la base de datos se hacen por la noche y se guardan en el almacén "
    "durante un mes.\n",
    "ru.md": "# Переводы\n\nВсе строки интерфейса лежат в каталоге локалей, их не надо править вручную. Спасибо.\n",
    "de.md": "# Zertifikate\n\nDie Zertifikate werden von der Plattform erneuert, wenn sie in einem Monat ablaufen.\n",
    "fr.md": "# Journaux\n\nLes journaux sont archivés sur le serveur pour une durée de six mois, merci de les lire.\n",
    "pt.md": "# Transações\n\nAs transações que não foram pagas são canceladas pelo sistema com um aviso ao cliente.\n",
    "it.md": "# Fatture\n\nLe fatture dei fornitori sono controllate ogni settimana, per non pagare due volte.\n",
    "nl.md": "# Wachtwoorden\n\nDe wachtwoorden van het team staan in een kluis, die ook voor de nacht open is.\n",
    "sv.md": "# Skrivarna\n\nSkrivarna på kontoret startas om varje natt och är inte till för att skanna.\n",
    "zh.md": "# 库存\n\n更新库存之前必须先加锁否则会超卖，我们可以在这个页面的帮助里看到。\n",
    "ja.md": "# 証明書\n\n証明書についての手順を確認してください。鍵は金庫にあります。\n",
}


@pytest.fixture(params=["alone", "among English notes"])
def folder(request, tmp_path):
    if request.param != "alone":
        shutil.copytree(EXAMPLES / "memory", tmp_path / "memory")
    return tmp_path / "memory"


def hinted(folder, text):
    return list(dict.fromkeys(hinted_names(rank(folder, text))))


@pytest.mark.parametrize("others", [{}, NOTES], ids=["one note", "ten languages"])
@pytest.mark.parametrize(
    ("note", "message"),
    [
        ("es.md", "gracias por la ayuda"),
        ("es.md", "Hola, buenas noches"),
        ("es.md", "Escribe un poema sobre el mar para la boda de mi hermana"),
        ("es.md", "receta de paella"),
        ("es.md", "¿Puedes hacer esto ahora, por favor?"),
        ("ru.md", "Спасибо большое!"),
        ("ru.md", "не надо писать их в стихах"),
        ("de.md", "Vielen Dank für die Hilfe"),
        ("de.md", "Wenn sie von der Reise kommt, werden wir in einem Garten feiern"),
        ("de.md", "Ich bin müde, das war alles"),
        ("fr.md", "merci beaucoup"),
        ("fr.md", "Écris une chanson sur les montagnes pour le mariage de ma sœur"),
        ("pt.md", "Quero um bolo com morangos que não seja doce"),
        ("it.md", "Scrivi due righe per le nozze dei miei amici"),
        ("nl.md", "Schrijf ook een gedicht voor het feest van de buren"),
        ("sv.md", "Det är inte lätt att baka bröd och kakor på landet"),
        ("zh.md", "谢谢你的帮助"),
        ("zh.md", "我们可以这个吗"),
        ("ja.md", "海についての詩を作ってください"),
    ],
)
def test_function_words_greetings_and_thanks_earn_no_hint(folder, others, note, message):
    assert hinted(write(folder, others | {note: NOTES[note]}), message) == []


@pytest.mark.parametrize(
    "words", ["die", "war", "man bin", "sea ton", "dos till", "os var", "pod tag", "tack", "de en"]
)
def test_english_keeps_words_that_are_function_words_elsewhere(notes, words):
    write(notes, {"en.md": f"# Glossary\n\n{', '.join(words.split())}\n"})
    assert best(notes, ", ".join(words.split())) == "en.md"


@pytest.mark.parametrize("message", ["workers die", "war bin", "why do they die"])
def test_an_english_word_finds_no_foreign_function_word(folder, message):
    english = {"en.md": "# Workers\n\nWorkers die when the war file is missing from bin.\n"}
    german = {"de.md": "# Urlaub\n\nIch bin nicht da, und die Woche war schon für die Messe verplant.\n"}
    assert hinted(write(folder, NOTES | english | german), message) == ["en.md"]


@pytest.mark.parametrize(
    ("note", "message"),
    [
        ("# Cuentas\n\nEl estado de la cuenta se revisa cada lunes.", "¿cuál es el estado de la cuenta?"),
        ("# Часы\n\nВремя на сервере отстаёт.", "какое там время"),
    ],
)
def test_a_topic_on_a_list_of_function_words_is_kept(folder, note, message):
    assert hinted(write(folder, NOTES | {"topic.md": note}), message) == ["topic.md"]


@pytest.mark.parametrize(
    ("note", "message"),
    [
        ("es.md", "almacenes"),
        ("es.md", "¿dónde guardamos una copia?"),
        ("ru.md", "перевод строк"),
        ("de.md", "Zertifikat erneuern"),
        ("de.md", "Zertifikaten"),
        ("fr.md", "archiver un journal"),
        ("pt.md", "cancelar transação"),
        ("it.md", "fattura del fornitore"),
        ("nl.md", "wachtwoord"),
        ("sv.md", "skrivare"),
    ],
)
def test_an_inflected_word_finds_its_note_among_many_languages(folder, note, message):
    assert hinted(write(folder, NOTES), message) == [note]


@pytest.mark.parametrize(
    ("note", "message"),
    [
        ("# Сертификаты\n\nСертификаты продлеваются автоматически за месяц до срока.", "надо обновить сертификат"),
        ("# Εκτυπωτές\n\nΟι εκτυπωτές είναι στον δεύτερο όροφο.", "εκτυπωτής"),
        ("# Rechnungen\n\nRechnungen monatlich exportieren.", "Rechnung"),
        ("# Rechnung\n\nRechnung monatlich exportieren.", "Wo sind die Rechnungen?"),
        ("# Envíos\n\nLos crawlers de la tienda se reinician con el watchdog.", "crawler watchdogs"),
    ],
)
def test_words_meet_whatever_language_either_side_shows(folder, note, message):
    assert hinted(write(folder, {"ru.md": NOTES["ru.md"], "wanted.md": note}), message) == ["wanted.md"]


@pytest.mark.parametrize(("message", "note"), [("锁", "zh.md"), ("锁呢？", "zh.md"), ("鍵", "ja.md"), ("税", "tax.md")])
def test_a_word_of_one_character_finds_only_its_note(folder, message, note):
    others = {"tax.md": "# 发票\n\n开发票时要核对税率。\n", "logs.md": "# 日志\n\n日志保留三十天。\n"}
    assert hinted(write(folder, NOTES | others), message) == [note]


@pytest.mark.parametrize(
    "spellings",
    [
        ("Paweł", "Pawel"),
        ("Łódź", "Lodz"),
        ("Tromsø", "Tromso"),
        ("Gießen", "Giessen"),
        ("Đorđe", "Dorde"),
        ("Næstved", "Naestved"),
        ("Iğdır", "Igdir"),
        ("İzmir", "Izmir"),
        ("Þór", "Thor"),
        ("Œuf", "oeuf"),
        ("Ħamrun", "Hamrun"),
    ],
)
@pytest.mark.parametrize("written", [0, 1])
def test_special_letters_match_their_plain_spelling(folder, spellings, written):
    write(folder, {"depot.md": f"# Depot\n\nAsk at {spellings[written]} first.\n"})
    assert hinted(folder, spellings[1 - written]) == ["depot.md"]


@pytest.mark.parametrize("acronym", ["IT", "WHO", "AM", "US", "CAN"])
def test_an_acronym_that_spells_a_function_word_is_a_term(folder, acronym):
    write(folder, {"desk.md": f"# {acronym}\n\n{acronym} hands out laptops through the help desk.\n"})
    assert hinted(folder, f"How do I contact {acronym}?") == ["desk.md"]


@pytest.mark.parametrize("message", ["what is it", "WHAT IS IT", "yes, DO IT", "FIX IT", "that is NOT it"])
def test_a_plain_or_shouted_function_word_is_no_acronym(folder, message):
    write(folder, {"desk.md": "# IT\n\nIT does NOT hand out laptops.\n"})
    assert "desk.md" not in hinted(folder, message)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("backups", "bakups failing again"),
        ("bakups", "backups failing again"),
        ("--no-color", "--no-colour"),
        ("color", "--no-colour"),
        ("colour", "color"),
        ("catalog", "catalogue"),
        ("centre", "center"),
        ("anonymize", "anonymising"),
        ("memoisation", "memoization"),
        ("grey", "gray"),
        ("kubeconfig", "kubecnofig"),
        ("serializer", "serializr"),
        ("thumbnails", "thubmnails"),
        ("sitemap", "sitemmap"),
        ("dictionary", "dictionery"),
        ("Kubernetes", "kubernets"),
        ("Müller", "Mueller"),
        ("принтеры", "принтиры"),
    ],
)
def test_a_word_that_no_note_holds_matches_a_near_spelling(folder, written, message):
    write(folder, {"near.md": f"# {written}\n\nThe script for {written} is in the wiki.\n"})
    assert hinted(folder, message) == ["near.md"]


@pytest.mark.parametrize("message", ["beach", "a horse", "pasta", "spring planet", "redux", "poema playa sprinx"])
def test_another_word_is_no_near_spelling(folder, message):
    write(folder, {"near.md": "# Breach\n\nThe house sprint went red: paste the plane poem in the plaza.\n"})
    assert hinted(folder, message) == []


def test_a_huge_state_has_few_words_respelled(notes, monkeypatch):
    tried = []
    monkeypatch.setattr(variants, "_slips", lambda word, slips=variants._slips: tried.append(word) or slips(word))
    letters = str.maketrans("0123456789", "bcdfghjklm")
    state = " ".join(f"zz{number:05}".translate(letters) for number in range(49_000))
    assert best(notes, f"{state} holidays typeface dashbord") == "fonts.md"
    assert len(tried) <= 10


OFFER = "embedder multilingual-minilm-l12"
ENGLISH = {f"en{at}.md": "# Fonts\n\nThe dashboard uses a condensed typeface, as Müller asked.\n" for at in range(20)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "setting", "is_offered"),
    [
        ({"es.md": NOTES["es.md"]}, "", True),
        ({"zh.md": NOTES["zh.md"]}, "", True),
        (ENGLISH | NOTES, "", True),
        (ENGLISH | {"ru.md": NOTES["ru.md"]}, "", False),
        (NOTES, 'embedder = "minilm-l6"', False),
    ],
)
def test_install_offers_the_multilingual_embedder_when_the_notes_call_for_it(
    home, tmp_path, files, setting, is_offered
):
    write(home, {"config.toml": f'judge = "none"\n{setting}'})
    printed = memhint("install", "claude-code", "--memory", write(tmp_path / "memory", files)).stdout
    assert (OFFER in printed) == is_offered
    assert load_settings().config.embedder != "multilingual-minilm-l12"


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "embedder"), [(b"y\n", "multilingual-minilm-l12"), (b"n\n", "default")])
def test_install_asks_about_the_embedder_at_a_terminal(home, tmp_path, answer, embedder):
    write(home, {"config.toml": 'judge = "none"\n'})
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    command = [*COMMAND, "install", "claude-code", "--memory", write(tmp_path / "memory", NOTES)]
    subprocess.run(command, stdin=theirs, capture_output=True, check=True)
    os.close(ours)
    os.close(theirs)
    assert load_settings().config.embedder == embedder


@pytest.mark.parametrize(
    "message", ["Напиши стихотворение о море", "Escribe un poema sobre el mar", "写一首关于大海的诗"]
)
def test_an_english_embedder_alone_earns_no_hint_in_another_language(tmp_path, message):
    embedder = StandInEmbedder()  # with no topics, it finds every text like every other
    embedder.name = "minilm-l6"
    assert not report_on(write(tmp_path / "memory", NOTES), message, embedder=embedder).ranking.hint


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Las etiquetas salen borrosas en la impresora", ["labels.md"]),
        ("Этикетки получаются размытыми", ["labels.md"]),
        ("Escribe un poema sobre el mar", []),
    ],
)
def test_the_multilingual_embedder_earns_a_hint_with_no_word_in_common(notes, message, expected):
    embedder = StandInEmbedder("labels etiquetas этикетки", "poema")
    embedder.name = "multilingual-minilm-l12"
    write(notes, {"labels.md": "# Labels\n\nLabels come out blurry when they are scaled.\n"})
    assert hinted_names(report_on(notes, message, embedder=embedder).ranking) == expected


def test_an_english_embedder_adds_no_note_to_the_one_that_holds_a_foreign_word(tmp_path):
    embedder = StandInEmbedder("锁 发票 日志")
    embedder.name = "minilm-l6"
    files = {"lock.md": "更新库存之前必须先加锁。\n", "tax.md": "发票\n", "logs.md": "日志\n"}
    assert hinted_names(report_on(write(tmp_path / "memory", files), "锁", embedder=embedder).ranking) == ["lock.md"]


def test_the_embedder_reads_the_corrected_word(notes):
    embedder, read = StandInEmbedder("canteen"), []
    embedder.embed = lambda text, role, embed=embedder.embed: read.append(text) or embed(text, role)
    report_on(notes, "is the cantene open", embedder=embedder)
    assert ["is the canteen open"] in read
