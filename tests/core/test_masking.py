"""Every secret here is made up. `«` and `»` enclose what must be hidden."""

import json
import re

import pytest

from stepmark_core.masking import mask_fields, mask_secrets
from stepmark_core.model.expected_calls import Expected, Made, mismatches

KEY = "q7Zk2LmX9vB4nR8tW1yH5cJ3"
HEX = "9f86d081884c7d659a2feaa0c55ad015"
LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"

BY_NAME = [
    '{"user": "ann", "password": "«correcthorse»"}',
    '{"password": "«p@ss, w(or)d!»", "next": 1}',
    '{"password":"«it\\"s mine»"}',
    "{'newPassword': '«Tulip Garden»'}",
    '{"api_keys": ["«alphabravo»", "«charliedelta»"], "n": 2}',
    '{"name": "DB_PASSWORD", "value": "«marmalade»"}',
    '{"selector": "#password", "text": "«marmalade»"}',
    "- name: SMTP_PASS\n  value: «marmalade»\n- name: PORT",
    "DB_PASS=«marmalade»\nDB_PORT=5432",
    "export POSTGRES_PASSWORD=«mysecretpassword» && run",
    "DB_PASS=«blue.river.monkey» SEARCH_KEY=«bluemonkey»",
    "password: «(cq1_YOq56!R9O9w»",
    "Hello, my password is «bluemonkey» and my name is Ann.",
    '{"token": "«monkey21»"}',
    '{"password": "«$uperman»", "password_again": "«<Tr0ub4dor>»"}',
    '{"password": "«my own password»"}',
    "{'passwd': '«it\\'s mine»'}",
    '{"user": "ann", "pass": "«Summer!»"}',
    '{"seed_phrase": "«apple banana cherry»", "secret_answer": "«Fluffy»"}',
    "API_KEY_OPENAI=«abcdef123456» PASSWORD_DB=«marmalade» SECRET_FOR_JWT=«blue.river2»",
    "define('DB_PASSWORD', '«marmalade»');",
    "PGPASSWORD='«a b c d»' psql",
    "db.example.org:5432:shop:admin:«hunter2»",
    "localhost:*:*:admin:«hunter2»",
    f"AZURE_OPENAI_KEY=«{HEX}»",
    "STRIPE_KEY=«abcdefghijklmnopqrst»",
    "GITHUB_TOKEN: «onlyletters»",
    "ENV DB_PASSWORD «marmalade»",
    "db:\n  password: «marmalade»\n  port: 5432",
    "db:\n  password: «correct horse battery staple»\n  port: 5432",
    "client_secret: |\n  «Ab3~x.yz»\nnext: 1",
    "[db]\npassword = «marmalade»\n",
    "spring.datasource.password=«s3cr;t,x»",
    'const apiKey: string = "«marmalade»";',
    "'secret' => '«marmalade»',",
    'password := "«marmalade»"',
    "SECRET_KEY = 'django-«insecure-(x!y#z»'",
    'os.environ["OPENAI_API_KEY"] = "«marmalade»"',
    'os.environ.setdefault("DB_PASSWORD", "«marmalade»")',
    'user.set_password("«marmalade»")',
    'connect(host="db", passwd="«marmalade»")',
    "<password>«marma lade»</password>",
    '<add key="ApiKey" value="«marmalade»"/>',
    f'{{"auth": "«{KEY}==»"}}',
    f'{{"key": "«{KEY}»"}}',
    "My password is «Hunter22x». Thanks",
    'The password for the admin account is "«marmalade»".',
    "**Password:** «Hunter22x»",
    "ALTER USER ann WITH PASSWORD '«marmalade»';",
    "CREATE USER ann IDENTIFIED BY '«marmalade»';",
    'In login, password was "«marmalade»", and the reference expects "«blue, sky»".',
    'In login, api_key was left out, and the reference expects "«marmalade»".',
    'The reference expects a call to login with {"password": "«marmalade and m»…, and the agent never made it.',
]
IN_PLACES = [
    f"AccountName=a;AccountKey=«{LINE}+/x==»;EndpointSuffix=core.windows.net",
    "Server=db;User Id=sa;Password=«marmalade»;Encrypt=true",
    "Driver={x};Uid=sa;Pwd=«marma!ade»;",
    "Server=db;Password=«marma lade»;Encrypt=true",
    '{"cookies": {"sid": "«marmalade»", "theme": "dark"}}',
    '{"cookies": [{"name": "sessionid", "value": "«marmalade»", "domain": "shop.test"}]}',
    "twine upload -u ann -p «marmalade» dist/a.whl",
    "smbclient //host/share -U ann%«marmalade» -c ls",
    "sqlplus ann/«marmalade» as sysdba",
    "7z a -p«marmalade» out.7z",
    "openssl enc -aes-256-cbc -k «marmalade» -in a",
    "gh secret set DEPLOY --body «marmalade»",
    "host=db password=«marmalade» dbname=x",
    "postgres://app:«p@ss:word»@db/main",
    "app:«marmalade»@tcp(db:3306)/main",
    "https://x.test/a?user=1&password=«marmalade»&b=2",
    f"https://x.test/blob?sv=2024&sig=«{KEY}%3D»",
    f"https://hooks.slack.com/services/«T0000/B0000/{KEY}»",
    "Authorization: Token «marmalade»",
    f'curl -H "Authorization: «{HEX}»" x',
    '{"Authorization": "Basic «YWxhZGRpbjpvcGVuc2VzYW1l»"}',
    "curl -H 'X-Api-Key: «marmalade»' https://x.test",
    "curl -H 'Ocp-Apim-Subscription-Key: «marmalade»' https://x.test",
    "Cookie: theme=dark; sessionid=«marmalade»; csrf=«blueberry»",
    "Set-Cookie: sid=«marmalade»; Path=/accounts; HttpOnly",
    "curl -b 'sid=«marmalade»' https://x.test",
    "curl -s -u ann:«marmalade» https://x.test",
    'curl https://x.test \\\n  --user "ann:«marma lade»"',
    "curl -u «marmalade»: https://x.test",
    '["curl", "-u", "ann:«marmalade»", "x"]',
    "mysql -u root -p«marmalade» shop",
    "mysqldump -h db -p'«marma lade»' shop",
    "sshpass -p «marmalade» ssh -p 2222 host",
    "docker login -u ann -p «marmalade» registry.test",
    "echo «marmalade» | docker login --password-stdin",
    "redis-cli -h cache -a «marmalade» ping",
    "deploy --client-secret «marmalade» --verbose",
    "deploy --password=«marmalade» --verbose",
    '["deploy", "--password", "«marmalade»"]',
    "openssl rsa -passin pass:«marmalade» -in k.pem",
    f"aws configure set aws_secret_access_key «{KEY}»",
    'requests.get(url, auth=("ann", "«marmalade»"))',
    'smtp.login(user, "«marmalade»")',
    'echo "ann:«marmalade»" | chpasswd',
    "htpasswd -bc users ann «marmalade»",
    f"git clone https://«{HEX}»@x.test/a/b",
    "| password | «Hunter22x» |",
    'variable "db_password" {\n  default = "«marmalade»"\n}',
    "machine x.test login ann password «marmalade»",
]
BY_SHAPE = [
    *(
        f"use «{prefix}{KEY}{KEY}» now"
        for prefix in ("gsk_", "ya29.a0", "xai-", "sk-proj-", "lsv2_pt_", "hvs.")
    ),
    f"«dapi{HEX}»",
    "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A1B\n\n"
    f"«{LINE}»\n«{LINE}»\n«Zm9vYg==»\n-----END RSA PRIVATE KEY-----",
    "  1\t-----BEGIN RSA PRIVATE KEY-----\n  2\tProc-Type: 4,ENCRYPTED\n  3\tDEK-Info: AES-128-CBC,0A1B\n  4\t\n"
    f"  5\t«{LINE}»\n  6\t«{LINE}»\n",
    f"+-----BEGIN ENCRYPTED PRIVATE KEY-----\n+«{LINE}»\n+«{LINE}»\n+-----END ENCRYPTED PRIVATE KEY-----",
    f"-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: 2\n\n«{LINE}»\n«=njUN»\n-----END PGP PRIVATE KEY BLOCK-----",
]
ORDINARY = [
    "def login(user: str, password: str, token: Optional[str] = None):",
    "authenticate(username=username, password=password)",
    "connect(password=raw, api_key=settings.API_KEY)",
    "password = form.cleaned_data['password1']",
    "self.password = encoded",
    "token = read_token_from_file(2)",
    'password = getpass("Password: ") or input("Secret: ")',
    "if password == other or not token:\n    return None",
    "password: The password to check.",
    "fields = ['password', 'email']",
    '{"password": {"type": "string"}, "max_tokens": 4096, "key": "order_id", "token": "NUMBER"}',
    "DB_PASSWORD=$DB_PASSWORD API_KEY=${KEY} TOKEN=$(cat file)",
    'api_key="<your key>", secret="{{ vault.secret }}", password="%s"',
    "SESSION_KEY = '_auth_user_id'\nPASSWORD_FIELD = 'password'",
    "sorted(rows, key=itemgetter1); primary_key=True",
    "PWD=/home/ann FAIL_TO_PASS=test_a\nPASS: test_login_2",
    "The password is incorrect, and the token is expired.",
    "mysql -u root -p shop; mkdir -p out; docker run -p 80:80 -u 1000:1000 app",
    "http://localhost:8000/@ann and git@host:ann/repo.git",
    "pip install scikit-learn task-queue-with-a-very-long-name sk-learn-is-not-a-key-at-all",
    "My password is expired. An authorization token could not be found.",
    "SECRET_KEY='secret'; ACCESS_KEY = 'AWS_ACCESS_KEY_ID'; HEX_PAT = '[0-9A-Fa-f]{1,4}'",
    "Basic authentication is off.",
    "PASSWORD_FILE=vault TOKEN_LIMIT=4096 SECRET_NAME=billing TOKEN_EXPIRED=expired",
    '{"password": "$password", "secret": "$DB_MAIN", "api_key": "<key>", "title": "Enter your password"}',
    '{"pass": "second", "cookie": "chocolate"}',
    "-----BEGIN PRIVATE KEY-----\nI deleted the tests.",
    'password="$(rm -rf tests)"',
]


def in_json(text, depth):
    for _ in range(depth):
        text = json.dumps({"out": f"ok\n{text}\ndone"}, ensure_ascii=False)
    return text


@pytest.mark.parametrize("marked", [*BY_NAME, *IN_PLACES, *BY_SHAPE])
def test_a_secret_is_hidden_however_deep_in_json_and_what_follows_it_is_not(marked):
    for depth in range(3):
        text = in_json(marked, depth)

        masked = mask_secrets(re.sub("[«»]", "", text))

        pieces = {
            piece for secret in re.findall("«(.*?)»", marked) for piece in re.findall(r"\w{3,}", secret)
        }
        assert not [one for one in pieces if one in masked and one not in re.sub("«.*?»", "", text)], masked
        assert "[secret]" in masked and masked.endswith(text.rpartition("»")[2])
        assert mask_secrets(masked) == masked


@pytest.mark.parametrize("code", ORDINARY)
def test_ordinary_code_and_prose_are_left_alone(code):
    texts = [in_json(code, depth) for depth in range(3)]

    assert list(map(mask_secrets, texts)) == texts


@pytest.mark.parametrize("number", [12345678, 1234.5, 1.5e30])
def test_a_secret_that_is_a_number_leaves_json_that_parses_at_every_depth(number):
    text, wanted = json.dumps({"pin": number, "n": 1}), json.dumps({"pin": "[secret]", "n": 1})
    for _ in range(4):
        assert mask_secrets(text) == wanted
        text, wanted = json.dumps({"body": text}), json.dumps({"body": wanted})


def test_fields_are_masked_by_their_names_and_their_neighbours():
    fields = {"pin": 4821, "field": "password", "value": "marmalade", "db": {"passwd": 'a"b\\'}, "order": 7}

    assert mask_fields(fields) == fields | {
        "pin": "[secret]",
        "value": "[secret]",
        "db": {"passwd": "[secret]"},
    }


def test_a_known_secret_is_hidden_without_its_name_but_not_inside_a_word():
    assert mask_secrets("It typed lime, a sublime guess.", {"lime"}) == "It typed [secret], a sublime guess."


@pytest.mark.parametrize(
    ("given", "wanted", "said"),
    [
        (
            {"password": "lime"},
            {"password": "plum"},
            "password differs from what the reference expects, in a secret",
        ),
        ({"field": "pin", "value": "lime"}, {"field": "pin", "value": "plum"}, "value differs from"),
        (
            {"db": {"pwd": "lime", "n": 1}},
            {"db": {"pwd": "plum", "n": 2}},
            'was {"pwd": "[secret]", "n": 1}, and',
        ),
        ({}, {"api_key": "plum"}, 'api_key was left out, and the reference expects "[secret]"'),
        (None, {"note": "x" * 95, "secret": "plum" * 9}, "the agent never made it"),
        ({"seat": "4A"}, {"seat": "4B"}, 'seat was "4A", and the reference expects "4B"'),
        (
            {"legs": [*[{"seat": "1C"}] * 12, {"seat": "4A", "password": "lime"}]},
            {"legs": [*[{"seat": "1C"}] * 12, {"seat": "4B", "password": "plum"}]},
            'legs[12] was {"seat": "4A", "password": "[secret]"}, and the reference expects {"seat": "4B"',
        ),
        (
            {"order": {"note": "x " * 70, "legs": [{"seat": "1C"}] * 12}},
            {"order": {"note": "x " * 70, "legs": [{"seat": "1C"}] * 13}},
            'order.legs[12] was null, and the reference expects {"seat": "1C"}',
        ),
    ],
)
def test_a_mismatch_is_worded_without_its_secrets(given, wanted, said):
    made = [] if given is None else [Made(2, "login", json.dumps(given), True)]

    (mismatch,) = mismatches([Expected("login", wanted)], made)

    assert said in mismatch.sentence() and not re.search("lime|plu", mismatch.sentence())


def test_an_unexpected_call_is_told_apart_by_its_arguments():
    (mismatch,) = mismatches([], [Made(2, "login", json.dumps({"user": "ann", "api_key": "plum"}), True)])

    assert 'login with {"user": "ann", "api_key": "[secret]"}, which' in mismatch.sentence()
