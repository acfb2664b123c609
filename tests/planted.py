"""Made-up secrets. They are built at run time, so that the repository holds nothing that a scanner takes for a key."""

import random
import re
from dataclasses import dataclass
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits

_PIECE = 8


@dataclass(frozen=True)
class Planted:
    text: str  # as it is written, with whatever tells that it is a secret
    secret: str


def planted(seed):
    """One of each kind, by its name."""
    chance = random.Random(seed)

    def drawn(length, letters=ascii_letters + digits):
        return "".join(chance.choices(letters, k=length))

    def password():
        return drawn(5, ascii_lowercase) + drawn(2, digits) + drawn(7)

    def hexadecimal(length):
        return drawn(length, "0123456789abcdef")

    def pem(label):
        rule = "-" * 5
        return f"{rule}BEGIN {label} KEY{rule}\n{{}}\n{rule}END {label} KEY{rule}"

    key = "\n".join([*(drawn(64, ascii_letters + digits + "+/") for _ in range(3)), drawn(18) + "=="])
    forms = {
        "GitHub": ("gh" + "p_{}", drawn(36)),
        "GitHub, fine-grained": ("github" + "_pat_{}", f"{drawn(22)}_{drawn(59)}"),
        "GitLab": ("gl" + "pat-{}", drawn(20)),
        "OpenAI": ("sk" + "-proj-{}", drawn(48)),
        "Anthropic": ("sk" + "-ant-api03-{}", f"{drawn(40)}-{drawn(50)}AA"),
        "Stripe": ("sk" + "_live_{}", drawn(24)),
        "Slack": ("xo" + "xb-{}", f"{drawn(12, digits)}-{drawn(13, digits)}-{drawn(24)}"),
        "Slack webhook": ("https://hooks.slack" + ".com/services/{}", f"T{drawn(8, digits)}/{drawn(24)}"),
        "Google": ("AI" + "za{}", drawn(35)),
        "Hugging Face": ("hf" + "_{}", drawn(34, ascii_letters)),
        "npm": ("npm" + "_{}", drawn(36)),
        "AWS id": ("AK" + "IA{}", drawn(16, ascii_uppercase + "234567")),
        "AWS secret": ("aws_secret_access_key = {}", f"{drawn(13)}/{drawn(26)}"),
        "Azure": ("AccountName=shop;AccountKey={};EndpointSuffix=core", drawn(86) + "=="),
        "JWT": ("ey" + "J{}", f"{drawn(30)}.ey{'J' + drawn(40)}.{drawn(43)}"),
        "RSA key": (pem("RSA PRIVATE"), key),
        "key in JSON": (pem("PRIVATE").replace("\n", "\\n"), f"{drawn(64)}\\n{drawn(20)}"),
        "no name": ("{}", drawn(44)),
        "URL": ("postgres://shop:{}@db.internal:5432/shop", password()),
        "URL with signs": ("redis://:{}@cache.internal/0", f"{password()}@#{password()}"),
        "query": ("https://api.internal/v1?access_token={}&page=2", hexadecimal(32)),
        "variable": ("export DB_PASSWORD={}", password()),
        "variable of letters": ("PGPASSWORD={} psql", drawn(12, ascii_lowercase)),
        "key in a variable": ("DATADOG_API_KEY={}", hexadecimal(32)),
        "JSON": ('{{"client_secret": "{}"}}', hexadecimal(24)),
        "YAML": ("password: {}", password()),
        "passphrase": ('passphrase = "{}"', " ".join(drawn(9, ascii_lowercase) for _ in range(3))),
        "XML": ("<password>{}</password>", password()),
        "Markdown": ("**Password:** `{}`", password()),
        "prose": ("the password for staging is {}", password()),
        "flag": ("deploy --token {}", hexadecimal(20)),
        "flag with a sign": ("restore --password={}", password()),
        "mysql": ("mysql -u root -p{} shop", password()),
        "curl": ("curl -u admin:{} https://api.internal", password()),
        "bearer": ('curl -H "Authorization: Bearer {}"', hexadecimal(40)),
        "basic": ("Authorization: Basic {}", drawn(22) + "=="),
        "key header": ("curl -H 'X-Api-Key: {}'", hexadecimal(32)),
        "name and value": ('- name: DB_PASSWORD\n  value: "{}"', password()),
        "name and value in JSON": ('{{"name": "DB_PASSWORD", "value": "{}"}}', drawn(12, ascii_lowercase)),
        "name and value in XML": ("<name>API_TOKEN</name>\n<value>{}</value>", hexadecimal(20)),
        "attributes": ('<add key="SmtpPassword" value="{}"/>', password()),
        "definition": ("define('DB_PASSWORD', '{}');", drawn(12, ascii_lowercase)),
        "default": ('os.getenv("DB_PASSWORD", "{}")', password()),
        "alternative": ("process.env.JWT_SECRET || '{}'", password()),
        "setter": ('source.setPassword("{}")', password()),
        "next line": ("password:\n  {}", password()),
        "block": ("client_secret: >-\n  {}", hexadecimal(24)),
        "next paragraph": ("**Password:**\n\n`{}`", password()),
        "wrapped prose": ("the password for\nstaging is\n{}", password()),
        "SQL": ("CREATE USER shop IDENTIFIED BY '{}';", password()),
        "SQL with a method": ("alter user shop identified with caching_sha2_password by '{}'", password()),
        "SQL without quotes": ("CREATE USER shop IDENTIFIED BY {};", password()),
        "XML over lines": ("<password>\n  <![CDATA[{}]]>\n</password>", password()),
        "parentheses": ('password = (\n    "{}"\n)', password()),
        "PowerShell": ('ConvertTo-SecureString "{}" -AsPlainText', password()),
        "dotted": ("DB_PASSWORD={}", f"{drawn(8, ascii_lowercase).title()}.{drawn(4, ascii_lowercase).title()}2024"),
        "cookie": ("Cookie: theme=dark; session={}", hexadecimal(32)),
    }
    return {kind: Planted(form.format(secret), secret) for kind, (form, secret) in forms.items()}


def leaks(text, *plantings):
    """The kinds of which the text holds so much as a piece, in either case."""
    text = text.lower()

    def pieces(secret):
        return (part[at : at + _PIECE] for part in re.split(r"\s|\\n", secret) for at in range(len(part) - _PIECE + 1))

    kinds = (item for planting in plantings for item in planting.items())
    return [kind for kind, one in kinds if any(piece in text for piece in pieces(one.secret.lower()))]
