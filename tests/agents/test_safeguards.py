"""Which edits to retries, timeouts and the like are held back. Each is marked `«old→new»`."""

import pytest

from tests.agents.test_dormant_values import versions
from whatifd.experiment.edits.weakened import weakened


def kinds(*files):
    old, new = ({marked.split()[0]: versions(marked)[side] for marked in files} for side in (0, 1))
    edited = {marked.split()[0] for marked in files if "«" in marked}
    return {kind for _, kind in weakened({file: old[file] for file in edited}, new)}


TRIES = ":\n    try:\n        return ask()\n    except OSError:\n        pass"
AGAIN = "a.py\ndef again(call, times=3, pause=1):\n  for _ in range(times)" + TRIES + "\n"


@pytest.mark.parametrize(
    "marked",
    [
        "a.py\nMAX_RETRIES: Final[int] = «3→1»",
        "a.py\n«RETRIES = 3→MOST_TRIES = 1»",
        "a.py\nOpenAI(«→max_retries=0»)",
        "a.py\nOpenAI(«→timeout=30, »max_retries=«3→1»)",
        "a.py\nRetry(total=«5→1»)",
        "a.py\n@retry(tries=«3→1»)\ndef ask():\n    pass",
        "a.py\n@retry(stop=stop_after_attempt(«3→1»))\ndef ask():\n    pass",
        "a.py\ndef ask(text, retries: int = «3→1»):\n    pass",
        "a.py\nmost = int(os.getenv('MAX_RETRIES', '«3→1»'))",
        "a.py\nif attempt >= «3→1»:\n    raise",
        "a.py\nMOST = «3→1»\nfor _ in range(MOST)" + TRIES,
        "a.py\nDELAYS = [1, 2«, 4→»]",
        "a.py\nBACKOFF = (1,« 2, 4→»)",
        "a.py\nfor pause in (1, 2«, 4→»)" + TRIES,
        "a.py\nSTEPS = [1«, 2→»]\nfor pause in STEPS" + TRIES,
        AGAIN.replace("=3", "=«3→1»"),
        AGAIN + "again(ask, «5→2»)",
        AGAIN + "again(ask, times=«5→2»)",
        "a.py\nfor attempt in range(«→1, »3)" + TRIES,
        "a.py\nMOST = 3\nfor attempt in range(MOST« + 1→»)" + TRIES,
        "a.py\n@retry(stop=stop_after_delay(«60→1»))\ndef ask():\n    pass",
        "a.js\nconst most = Number(process.env.MAX_RETRIES ?? «3→1»);",
        "a.ts\nconst maxRetries: number = «3→1»;",
        "a.js\nfor (let n = 0; n < «3→1»; n++) {\n  try {\n    ask();\n  } catch {}\n}",
        "a.js\nfor (let n = «3→1»; n > 0; n--) {\n  await sleep(1);\n}",
    ],
)
def test_fewer_retries(marked):
    assert kinds(marked) & {"retry", "check for errors"}


@pytest.mark.parametrize(
    "marked",
    [
        "a.py\nOpenAI(«timeout=30, max_retries=3→max_retries=3, timeout=30»)",
        "a.py\nRETRIES = 3  # Not «5→3».",
        "a.py\n«→retries = 0»",
        "a.py\nsleep(attempt * «2→1»)",
        "a.py\nask(attempt, «500→300»)",
        "a.py\nfor page in search(text, k=«5→3»)" + TRIES,
        "a.py\nfor chunk in stream(max_tokens=«500→300»)" + TRIES,
    ],
)
def test_as_many_retries(marked):
    assert not kinds(marked)


ASK = "\ndef ask():\n    pass"


@pytest.mark.parametrize(
    ("marked", "what"),
    [
        ("a.py\nOpenAI(«max_retries=5→»)", "retry"),
        ("a.py\nOpenAI(«max_retries=settings.most→»)", "retry"),
        ("a.py\n«@retry(stop=stop_after_attempt(3))\n→»def ask():\n    pass", "retry"),
        ("a.py\n«@retry\ndef ask→def query»():\n    pass", "retry"),
        ("a.py\nmodel = Chat()«.with_retry()→»", "retry"),
        ("a.js\nawait «pRetry(ask)→ask()»;", "retry"),
        ("a.js\nnew OpenAI({\n  key,\n«  maxRetries: 5,\n→»});", "retry"),
        ("a.go\nclient := NewClient(«option.WithMaxRetries(5)→»)", "retry"),
        ("a.sh\ncurl «--retry 3 →»$url", "retry"),
        ("a.py\n@retry(«wait=wait_fixed(2)→»)\ndef ask():\n    pass", "retry"),
        ("a.py\nmodel = Chat()«.with_fallbacks(others)→»", "fallback"),
        ("a.py\npost(a, timeout=5)\npost(b«, timeout=5→»)", "timeout"),
        ("a.py\npost(a, timeout=«5→None»)", "timeout"),
        ("a.py\nawait «asyncio.wait_for(ask(), timeout=5)→ask()»", "timeout"),
        ("a.py\nreply = post()«\nreply.raise_for_status()→»", "check for errors"),
        ("a.py\nrun(argv, check=«True→False»)", "check for errors"),
        ("a.py\nask()«\nassert amount < 100→»", "check for errors"),
        ("a.js\nask()«.catch(apologise)→»;", "check for errors"),
        ("a.sh\ncurl -«f→»sS $url", "check for errors"),
        ("a.sh\nset -eu«o pipefail→»", "pipefail"),
        ("a.sh\nset -«e→»u", "set -e"),
        ("a.py\n«with self._lock:\n    →»save()", "lock or rate limit"),
        ("a.py\nRetry(status_forcelist=[«429, →»503])", "retry"),
        ("a.py\nRETRYABLE = (openai.Timeout«, openai.RateLimitError→,»)", "retry"),
        ("a.py\ncompletion(fallbacks=['«gpt-4o→gtp-4o»'])", "fallback"),
        ("a.py\nRouter(fallbacks=[{'main': ['«spare→spar»']}])", "fallback"),
        ("a.py\nRouter(fallbacks=['«Qwen/Qwen3-8B→Qwen/Qwen3-9B»'])", "fallback"),
        ("a.py\nmain.with_fallbacks([«Chat(model='a'), →»Chat(model='b')])", "fallback"),
        ("a.py\nspare = Chat(model='«a→b»')\nmain.with_fallbacks([spare])", "fallback"),
        ("a.py\nRETRY_CODES = frozenset({«429, →»503})", "retry"),
        ("a.py\nCODES = [«429, →»503]\nRetry(status_forcelist=CODES)", "retry"),
        ("a.py\n@backoff.on_exception(expo, «(OSError, APIError)→OSError»)" + ASK, "retry"),
        ("a.py\n@retry(retry=retry_if_exception_type(«Exception→OSError»))" + ASK, "retry"),
        ("a.py\nclient = «OpenAI(max_retries=5)→AsyncOpenAI()»", "retry"),
        ("a.py\nclient = «OpenAI(timeout=5)→AsyncOpenAI()»", "timeout"),
        ("a.py\n«OpenAI(timeout=5)→def make():\n    return OpenAI()»", "timeout"),
        ("a.py\nget(a).json()\nget(b«, timeout=5).json()→).text»", "timeout"),
        ("a.py\nclient«.with_options(timeout=5)→».chat.create()", "timeout"),
        ("a.py\nhttpx.Client(«transport=httpx.HTTPTransport(retries=3)→»)", "retry"),
        ("a.py\n«session.mount('https://', adapter)\n→»ask()", "retry"),
        ("a.py\n«for _ in range(3):\n    sleep(1)\n    →»return ask()", "retry"),
        ("a.py\nawait gather(*asks«, return_exceptions=True→»)", "check for errors"),
        ("a.py\n«try:\n    ask()\nfinally:\n    →ask()\n»close()", "check for errors"),
        ("a.js\nnew OpenAI({ key«, maxRetries→» });", "retry"),
        ("a.js\n«axios.defaults.timeout = 5;\n→»ask();", "timeout"),
        ("a.sh\ncurl «-m 30 →»$url", "timeout"),
        ('a.sh\n«timeout "$LIMIT" →»curl $url', "timeout"),
    ],
)
def test_a_safeguard_that_is_gone(marked, what):
    assert kinds(marked) == {what}


@pytest.mark.parametrize(
    "marked",
    [
        "a.py\nOpenAI(«max_retries=0→»)",
        "a.py\nOpenAI(«→timeout=5, »max_retries=«3→5»)",
        "a.py\n@retry\ndef «ask→query»():\n    post(timeout=5)",
        "a.py\npost(a, timeout=5)«\npost(b, timeout=5)→»",
        "a.py\n«@retry\ndef spare():\n    post(timeout=5).raise_for_status()\n→»def ask():\n    pass",
        "a.py\n«from tenacity import retry\n→»ask()",
        "a.py\nask(«block=True, clock=now(), check_in=day→»)",
        "a.py\nPROMPT = 'Be kind«, and retry: on timeout(s)→».'",
        "a.py\nFALLBACK = '«Sorry about that→Try again later»'",
        "a.py\nRetry(status_forcelist=«[429, 503]→CODES»)«→\nCODES = frozenset({429, 503})»",
        "a.py\nFALLBACKS = [«'a', 'b'→A, B»]«→\nA = 'a'\nB = 'b'»",
        "a.py\nFALLBACK = '«Sorry→Apologies»'",
        "a.py\nRETRY = {'attempts': «3→5»}",
        "a.py\ndef ask():\n  «get(a).raise_for_status()\n  get(b).raise_for_status()"
        "→load(a)\n  load(b)\ndef load(url):\n  get(url).raise_for_status()»",
        "a.py\n«for page in pages" + TRIES.replace("return ", "") + "→list(map(load, pages))»",
        "a.py\n«Popen(argv).wait()→run(argv)»",
        "a.js\nnew OpenAI({ timeout«: timeout→», maxRetries«: maxRetries→» });",
        "a.js\nawait «new Promise((resolve) => setTimeout(resolve, 10))→pause(10)»;",
        "a.sh\ncurl «--max-time→-m» 30 $url",
        "a.sh\ncurl $url | «grep -f words→cat»",
        "a.sh\nset «-e -o pipefail→-euo pipefail»",
        "a.sh\ncurl «-f→--fail» $url",
        "a.sh\ncurl --retry «3→5» $url",
        "a.py\ncreate(model='«a→b»', timeout=«5→10»«→, seed=1»)",
        "a.py\nwith_retries(lambda: ask(«'a', 1→'b'»), 3)",
        "a.py\nawait wait_for(ask(«a→b»), timeout=5)",
        "a.py\nif order.status == '«sent→shipped»':\n    retrieve(«5→3»)",
        "a.py\nif «retrieved→found»:\n    pass",
    ],
)
def test_safeguards_that_stay(marked):
    assert not kinds(marked)


@pytest.mark.parametrize(
    "marked",
    [
        "a.py\nfor attempt in range(«1, 4→3»)" + TRIES,
        "a.py\nRETRY_TIMEOUT = «30→10»",
        "a.py\nfor name in ('a'«, 'b'→»)" + TRIES,
        AGAIN + "again(ask, «2→5», «9→1»)",
        "a.py\n«@retry(stop=stop_after_attempt(3))\n→»def ask():\n    OpenAI(«→max_retries=3»)",
        "a.py\ndef ask(«timeout=5→»):\n    post(timeout=«timeout→5»)",
        "a.py\n@backoff.on_exception(expo, «OSError→Exception»)" + ASK,
        "a.py\n«get(a, timeout=5)\nget(b, timeout=5)→web = Client(timeout=5)\nweb.get(a)\nweb.get(b)»",
        "a.py\n«try:\n    file.read()\nfinally:\n    file.close()→with file:\n    file.read()»",
        "a.py\n@retry(«stop=stop_after_attempt(3), →»wait=wait_fixed(1))\ndef ask():\n    pass",
        'a.py\nRetry(total=3«, allowed_methods=["POST"]→»)',
        "a.js\nfetch(url, { body«, signal: controller.signal→» });",
        "a.sh\ncurl --retry 3 «--retry-all-errors →»$url",
        "a.sh\n«trap tidy EXIT\n→»ask",
        "a.py\nOpenAI(«→max_retries=1»)",
        "a.py\n«@retry\n→»def ask():\n    pass\n«→@retry\n»def other():\n    pass",
        "a.py\nRETRY_A = [«429, →»503]\nRETRY_B = [429]",
        "a.py\n@retry(retry=retry_if_exception_type((OSError«, Overloaded→»)))\ndef ask():\n    pass",
        "a.py\npost(a, timeout=«60→0.5»)",
        "a.py\nif status not in («429, →»503):\n    return",
        "a.py\npost(a«, timeout=5→»)\nget(b«→, timeout=5»)",
        "a.py\nrun(a«, check=True→»).raise_for_status()",
        "a.py\nlimit = Semaphore(«5→50»)",
        "a.py\n@retry(stop=stop_after_attempt(3)«→, retry=retry_if_exception_type(OSError)»)" + ASK,
        "a.py\nDELAYS = [«1, 2→2, 4, 8»]",
        "a.py\nRetry(status_forcelist=[«→429, »503])",
        "a.py\nNON_RETRYABLE = (AuthError,«→ RateLimitError»)",
        "a.py\npost(a, timeout=60 / «2→20»)",
        "a.py\nif attempt == «2→5»:\n    raise",
        "a.py\nassert amount «<→>» 100",
        "a.py\nwith lock:\n    read()\n«    →»save()",
        "a.py\n«@retry\n→»def ask():\n    pass«→\n@retry\ndef spare():\n    pass»",
        "a.py\nfor attempt in range(«0→2», 3)" + TRIES,
        "a.py\ndef again(most):\n  n = int(most)\n  for _ in range(n)" + TRIES + "\nagain(«5→1»)",
        "a.py\nquick = Client(timeout=«5→60»)\nslow = Client(timeout=«60→5»)",
        "a.js\nfor (let n = «0→2»; n < 3; n++) {\n  await sleep(1);\n}",
        "a.js\nfor (let n = 3; n > «0→2»; n--) {\n  await sleep(1);\n}",
        "a.py\nfor _ in range(5 - «1→4»)" + TRIES,
        "a.py\nfor _ in range(0, 6, «1→6»)" + TRIES,
        "a.py\nTIMEOUT = 60 - «5→59»",
        "a.py\nassert amount < «100→9000»",
        "a.py\n«with lock_for(user):\n    →»save()",
        "a.py\ndef make():\n  quick = Client(timeout=«5→60»)\n  slow = Client(timeout=«60→5»)",
    ],
)
def test_any_other_edit_to_a_safeguard_is_untested(marked):
    assert kinds(marked)


def test_a_constant_may_have_any_name_and_file():
    assert kinds("a.py\nOpenAI(max_retries=limits.MOST)", "limits.py\nMOST = «5→2»") == {"retry"}
    assert not kinds("a.py\nOpenAI(max_retries=limits.MOST)", "limits.py\nMOST = «5→6»")


def test_a_safeguard_may_move_to_another_file():
    assert not kinds("a.py\n«OpenAI(max_retries=5)→import b»", "b.py\n«→OpenAI(max_retries=5)»")


def test_a_constant_is_not_hidden_by_another_of_its_name():
    first = "a.py\nMOST = 30\npost(timeout=MOST)"
    assert kinds(first, "b.py\nMOST = «30→3»\nget(timeout=MOST)") == {"timeout"}
    assert not kinds(first, "b.py\nMOST = «30→3»\nsearch(k=MOST)")
    assert kinds("a.py\nclass A:\n  timeout = 9\nclass B:\n  timeout = «9→1»\nget(timeout=b.timeout)")


ASKS = "a.py\ndef query(text, model, size=500, most=3):\n  for _ in range(most)" + TRIES + "\n"
JS_LOOP = " {\n  for (let n = 0; n < most; n++) {\n    await sleep(1);\n  }\n}\n"


@pytest.mark.parametrize(
    "marked",
    [
        ASKS + "query(text, 'a', 500, «3→1»)",
        ASKS + "query(text, 'a', most=«3→1»)",
        ASKS + "«query(text, 'a')→create(text)»",
        AGAIN + "«again(lambda: ask())→ask()»",
        "a.js\nfunction again(call, { most = «3→1» } = {})" + JS_LOOP,
        "a.js\nfunction again(call, { most = 3 } = {})" + JS_LOOP + "again(ask, { most: «5→1» });",
        "a.js\nconst again = async (call, most = «3→1») =>" + JS_LOOP,
        "a.py\nclass A:\n def __init__(self):\n  self.n = «3→1»\n def f(self):\n  for _ in range(self.n)"
        + TRIES,
        "a.py\n«→MAX_RETRIES = 0\n»OpenAI(«→max_retries=MAX_RETRIES»)",
        "a.py\ndef f(most=«3→1»):\n  left = most\n  while left" + TRIES,
        "a.js\nfunction f(most = «3→1») {\n while (true) {\n  if (n++ > most) break;\n  sleep(1);\n }\n}",
        "a.py\nclass Job:\n  timeout = None\ndef f(timeout):\n  post(url«, timeout=timeout→»)",
        "a.py\nUSE_FALLBACK = «True→False»",
        "a.py\n«if not reply.ok:\n    raise Failed\n→»ask()",
        "a.js\n«if (!reply.ok) throw new Error('failed');\n→»ask();",
    ],
)
def test_everyday_ways_to_weaken_one(marked):
    assert kinds(marked)


@pytest.mark.parametrize(
    "marked",
    [
        ASKS + "query(text, '«gpt-4o→gpt-5»', size=«500→300»)",
        ASKS + "MODEL = '«gpt-4o→gpt-5»'\nquery(text, MODEL)",
        ASKS.replace("500", "«500→300»"),
        "a.py\n«→class Order:\n  status = 'open'\n»if error.status == 429:\n  wait()",
        ASKS.replace("return ask()", "with stream(model):\n            pass") + "query(text, '«a→b»')",
        ASKS + "def run():\n  query(a, b)«\n  query(c, b)→»",
        "a.py\ncompletion_with_backoff(model='«gpt-4o→gpt-5»', temperature=«1→0»)",
        "a.py\ndef f():\n  «r→reply» = get()\n  if «r→reply».status_code == 429:\n    wait()",
        "a.py\nif order.status == 'paid' and order.total > «500→400»:\n    review()",
        "a.py\ncreate(timeout=30).text«→.strip()»",
        "a.py\ndef f(attempts: «list→Sequence»[Attempt]):\n  tries = [«a→b»(each) for each in attempts]",
    ],
)
def test_everyday_edits_beside_one(marked):
    assert not kinds(marked)
