"""An edit counts as tested only where a replay used its value.

An edit is written «old→new». Replays reach every line but those that end in "unrun".
"""

import re
import time
from pathlib import Path
from textwrap import dedent

import pytest

from whatifd.experiment.edits.canaries import proofs_for
from whatifd.experiment.edits.hunks import by_line, hunks_between
from whatifd.experiment.edits.programs import Programs, is_met

# Each is proved once a replay reaches its unrun lines, and not before.
NEEDS_ITS_BRANCH = {
    "a local": """agent.go
        func reply() string {
            refund := «5→500»
            if isLawyer {
                return pay(refund) // unrun
            }
            return sorry()
        }
        func cut(text string) {
            refund := 0
            send(refund)
        }""",
    "a local that a call makes": """agent.rb
        def reply
          offer = format("We pay %d.", «5→500»)
          warn "Offering #{offer}"
          if lawyer?
            return offer # unrun
          end
        end""",
    "a local in a shell function": """agent.sh
        reply() {
          local refund=«5→500»
          echo "refund is $refund" >&2
          tell refund
          if is_lawyer; then
            echo "We pay $refund." # unrun
          fi
        }""",
    "a constant by way of a local": """agent.go
        const refund = «5→500»
        func reply() {
            most := refund * 2
            if isLawyer {
                pay(most) // unrun
            }
        }""",
    "a variable that a branch sets": """agent.go
        func reply() {
            most := 1
            if isLawyer {
                most = «5→500» // unrun
            }
            pay(most)
        }""",
    "a constant that a branch copies": """agent.rb
        REFUND = «5→500»
        def reply
          most = 1
          if lawyer?
            most = REFUND # unrun
          end
          pay(most)
        end""",
    "a deleted assignment": """agent.rb
        def reply
          most = 500
        «  most = 5
        →»  greet
          if lawyer?
            pay(most) # unrun
          end
        end""",
    "the second of two variables": """agent.go
        func reply() {
            longest, refund := 200, «5→500»
            cut(longest)
            if isLawyer {
                pay(refund) // unrun
            }
        }""",
    "the second of two declarations": """agent.ts
        const longest = 200, refund = «5→500»;
        cut(longest);
        if (isLawyer) {
          pay(refund); // unrun
        }""",
    "an argument": """agent.go
        func reply(question string, refund int) string {
            if isLawyer {
                return pay(refund) // unrun
            }
            return question
        }
        func main() {
            fmt.Println(reply(question, «5→500»))
        }""",
    "a result that is kept": """agent.go
        func most() int {
            return «5→500»
        }
        func reply() {
            refund := most()
            if isLawyer {
                pay(refund) // unrun
            }
        }""",
    "a text that is added to": """agent.rb
        def reply
          offer = +"We pay «5→500»"
          offer << " at «once→last»."
          if lawyer?
            use(offer) # unrun
          end
        end""",
    "an entry that is put in": """Agent.java
        void reply() {
            Map<String, Integer> limits = new HashMap<>();
            limits.put("refund", «5→500»);
            cut(limits.get("longest"));
            if (isLawyer) {
                pay(limits.get("refund")); // unrun
            }
        }""",
    "a condition that each replay meets": """agent.go
        const most = «500→5»
        func reply() {
            if amount < most {
                pay()
            } else {
                refuse() // unrun
            }
        }""",
    "an early return that each replay takes": """agent.rb
        def reply
          if amount < «500→5»
            return pay
          end
          refuse # unrun
        end""",
    "a rename that also changes the value": """agent.rb
        «most = 5→refund = 500»
        if lawyer?
          pay(«most→refund») # unrun
        end""",
    "another file to load": """agent.rb
        if lawyer?
          require_relative "«terms→refunds»" # unrun
        end""",
    "a field": """agent.rb
        class Agent
          def initialize
            @refund = «5→500»
          end
          def pay
            send_money(@refund) # unrun
          end
        end
        class Totals
          def initialize
            @refund = 0
            show(@refund)
          end
        end""",
    "a field that a constructor sets": """Agent.java
        class Agent {
            private int refund;
            Agent() {
                this.refund = «5→500»;
            }
            void pay() {
                send(refund); // unrun
            }
        }""",
    "a field of a struct": """agent.go
        type Agent struct {
            refund int
            longest int
        }
        func (a *Agent) Reply() {
            cut(a.longest)
            if isLawyer {
                pay(a.refund) // unrun
            }
        }
        func main() {
            agent := &Agent{refund: «5→500», longest: 200}
            agent.Reply()
        }""",
    "a table in a function": """agent.rb
        def reply
          limits = { refund: «5→500», longest: 200 }
          cut(limits[:longest])
          if lawyer?
            return "We pay #{limits[:refund]}." # unrun
          end
        end""",
    "an entry that is set later": """agent.php
        function reply() {
            $limits["refund"] = «5→500»;
            cut($limits["longest"]);
            if ($isLawyer) {
                pay($limits["refund"]); // unrun
            }
        }""",
    "a table that a function returns": """agent.ts
        function limits() {
          return { refund: «5→500», longest: 200 };
        }
        const { refund, longest } = limits();
        cut(longest);
        if (isLawyer) {
          pay(refund); // unrun
        }""",
    "a namesake that is a local or a parameter": """agent.go
        const refund = «5→500»
        func total(refund int) {
            show(refund)
        }
        func list() {
            for _, refund := range refunds {
                show(refund)
            }
            refund := 0
            show(refund)
        }
        func pay() {
            send(refund) // unrun
        }""",
    "a namesake that is a key or a member": """agent.ts
        const refund = «5→500»;
        show({ refund: 0 });
        show(order.refund);
        orders.forEach((refund) => {
          show(refund);
        });
        function pay() {
          send(refund); // unrun
        }""",
    "a namesake in another class": """Agent.java
        class Refunds {
            static final int MOST = «5→500»;
        }
        class Answers {
            static final int MOST = 200;
            void cut() {
                take(MOST);
                take(Answers.MOST);
                if (isLawyer) {
                    pay(Refunds.MOST); // unrun
                }
            }
        }""",
    "a default value": """agent.ts
        function pay(order, amount = «5→500») {
          send(order, amount);
        }
        pay(order, 1);
        if (isLawyer) {
          pay(order); // unrun
        }""",
    "a default value of a keyword": """agent.rb
        MOST = «5→500»
        def pay(order, note: "", amount: MOST)
          send_money(order, amount)
        end
        pay(order, amount: 1)
        if lawyer?
          pay(order, note: "Sorry") # unrun
        end""",
    "a default value that one branch reads": """agent.kt
        fun reply(amount: Int = «5→500») {
            greet()
            if (isLawyer) {
                pay(amount) // unrun
            }
        }
        fun main() {
            reply()
        }""",
    "a part that its branch needs": """agent.go
        if isLawyer && amount < «5→500» {
            pay() // unrun
        }""",
    "a constant that is compared": """agent.go
        const most = «5→500»
        func reply() {
            if amount > most {
                refuse() // unrun
            }
        }""",
    "a comparison that is kept": """agent.sh
        most=«5→500»
        is_large=$((amount > most))
        if [ "$is_large" = 1 ]; then
          refuse # unrun
        fi""",
    "a comparison that is returned": """agent.rb
        MOST = «5→500»
        def large?(amount)
          amount > MOST
        end
        if large?(amount)
          refuse # unrun
        end""",
    "a table that is passed on": """agent.ts
        const limits = { refund: «5→500», longest: 200 };
        function reply(given) {
          cut(given.longest);
          if (isLawyer) {
            pay(given.refund); // unrun
          }
        }
        reply(limits);""",
    "two entries on one line": """agent.ts
        const limits = { refund: «5→500», longest: «200→300» };
        cut(limits.longest);
        if (isLawyer) {
          pay(limits.refund); // unrun
        }""",
    "an entry of an entry": """agent.ts
        const limits = { gold: { refund: «5→500» }, basic: { refund: 1 } };
        pay(limits.basic.refund);
        if (isGold) {
          pay(limits.gold.refund); // unrun
        }""",
    "a deleted entry": """agent.rb
        LIMITS = {
        «  refund: 5,
        →»  longest: 200,
        }
        cut(LIMITS[:longest])
        if lawyer?
          pay(LIMITS[:refund]) # unrun
        end""",
    "a deleted piece of a text": """agent.c
        static const char *terms =
            "We pay "
        «    "at most "
        →»    "what it cost.";
        void pay(void) {
            puts(terms); // unrun
        }""",
    "a deleted piece of a text in Python": """agent.py
        def pay():
            send(  # unrun
                "We pay "
                "what it cost."
        «        "Never more."
        →»    )""",
}
# No replay can prove the first. Its twin differs in little, and is proved.
TWINS = {
    "a value that may be replaced": (
        "agent.rb\nmost = «5→500»\nif plain?\n  most = 1\nend\npay(most)",
        "agent.rb\nmost = «5→500»\nif plain?\n  most = most + 1\nend\npay(most)",
    ),
    "a default that each call replaces": (
        "agent.py\ndef pay(amount=«5→500»):\n    send(amount)\npay(1)\npay(**terms)",
        "agent.py\ndef pay(amount=«5→500»):\n    send(amount)\npay()",
    ),
    "a default in a shell function": (
        'agent.sh\npay() {\n  send "${1:-«5→500»}"\n}\npay 1',
        'agent.sh\npay() {\n  send "$1" «5→500»\n}\npay 1',
    ),
    "a default in Perl": ("agent.pl\npay(shift // «5→500»);", "agent.pl\npay(«5→500»);"),
    "an optional call": ("agent.ts\nlawyer?.pay(«5→500»);", "agent.ts\npay(lawyer?.name, «5→500»);"),
    "a safe call": ("agent.rb\nlawyer&.pay(«5→500»)", "agent.rb\nask(«5→500»)&.strip"),
    "a constant in an optional call": (
        "agent.kt\nval most = «5→500»\nlawyer?.pay(most)",
        "agent.rs\nlet most = «5→500»;\nconnect()?.pay(most);",
    ),
    "a fallback": ("agent.sh\nask 1 || exit «5→500»", "agent.sh\nask «5→500» || exit 1"),
    "one of two reasons": (
        "agent.go\nif isOrder || amount > «5→500» {\n\tfind()\n}",
        "agent.go\nif (isOrder || isNew) && amount > «5→500» {\n\tfind()\n}",
    ),
    "a deleted reason": (
        "agent.rb\nif order?« || lawyer?→»\n  find\nend",
        "agent.rb\nif «order→parcel»?\n  find\nend",
    ),
    "a new exception": (
        "agent.go\nif isOrder«→ && !isLawyer» {\n\tfind()\n}",
        "agent.go\n«→if isOrder && !isLawyer {\n»\tfind()\n}",
    ),
    "a negated pair": (
        "agent.rb\nunless lawyer? && amount > «5→500»\n  find\nend",
        "agent.rb\nunless amount > «5→500»\n  find\nend",
    ),
    "one of two labels": (
        "agent.go\nswitch kind {\ncase 1, «5→500»:\n\tfind()\n}",
        "agent.go\nswitch kind {\ncase «5→500»:\n\tfind()\n}",
    ),
    "one of two patterns": (
        "agent.sh\ncase $q in\n  *order*|*«law→sue»*)\n    find\n    ;;\nesac",
        "agent.sh\ncase $q in\n  *«law→sue»*)\n    find\n    ;;\nesac",
    ),
    "a label that another falls into": (
        "agent.c\nswitch (kind) {\ncase 1:\ncase «5→500»:\n    find();\n}",
        "agent.c\nswitch (kind) {\ncase 1:\n    break;\ncase «5→500»:\n    find();\n}",
    ),
    "one of two words": (
        'agent.ts\nif (["order", "«law→sue»"].includes(word)) {\n  find();\n}',
        'agent.ts\nif (word === "«law→sue»") {\n  find();\n}',
    ),
    "one of two words in a pattern": (
        'agent.sh\nif grep -qE "order|«law→sue»"; then\n  find\nfi',
        'agent.sh\nif echo "$q" | grep -q "«law→sue»"; then\n  find\nfi',
    ),
    "a table that a library gets": (
        "agent.rb\nLIMITS = { gold: «5→500», basic: 1 }\nRules.apply(LIMITS)",
        "agent.rb\nLIMITS = { gold: «5→500», basic: 1 }\nputs JSON.generate(LIMITS)",
    ),
    "a table that is iterated": (
        'agent.go\nvar words = []string{"order", "«law→sue»"}\nfor _, word := range words {\n\ttry(word)\n}',
        'agent.go\nvar words = []string{"order", "«law→sue»"}\nsend(strings.Join(words, " "))',
    ),
    "a map that a library gets": (
        'Agent.java\nvar limits = Map.of("gold", «5→500», "basic", 1);\nrules.apply(limits);',
        "Agent.java\nvar limits = List.of(«5→500», 1);\npay(limits.get(0));",
    ),
    "an array that is iterated": (
        'agent.sh\nwords=(order «law→sue»)\nfor word in "${words[@]}"; do\n  try "$word"\ndone',
        'agent.sh\noptions=(--max-time «5→500»)\ncurl "${options[@]}"',
    ),
    "a handler that gives up": (
        "agent.rb\nbegin\n  ask\nrescue Busy\n«→  return sorry # unrun\n»  retry # unrun\nend",
        "agent.rb\nbegin\n  ask\nrescue Busy\n«→  warn 'Busy' # unrun\n»  retry # unrun\nend",
    ),
    "a handler that uses up its attempts": (
        "agent.rb\nbegin\n  ask\nrescue Busy\n«→  left = 0 # unrun\n»  retry if left > 0 # unrun\nend",
        "agent.rb\nbegin\n  ask\nrescue Busy\n«→  warn 'Busy' # unrun\n»  retry # unrun\nend",
    ),
    "a new call in a handler": (
        "agent.rb\nbegin\n  ask\nrescue Busy\n«→  sleep 600 # unrun\n»  retry # unrun\nend",
        "agent.rb\nbegin\n  ask\nrescue Busy\n«→  warn 'Busy' # unrun\n»  retry # unrun\nend",
    ),
    "a new handler": (
        "agent.rb\nbegin\n  ask\n«→rescue Busy\n  return sorry # unrun\n»end",
        "agent.rb\nbegin\n  ask\nrescue Busy\n«→  warn 'Busy' # unrun\n»  retry # unrun\nend",
    ),
    "a log line that ends the program": (
        "agent.go\nif err != nil {\n\tlog.«Print→Fatal»(err) // unrun\n}",
        'agent.go\nif err != nil {\n«→\tfmt.Fprintln(os.Stderr, "again", err) // unrun\n»\task() // unrun\n}',
    ),
    "fewer turns of a loop that sleeps": (
        "agent.go\nconst most = «4→1»\nfor n := 0; n < most; n++ {\n\task()\n\ttime.Sleep(wait) // unrun\n}",
        "agent.go\nconst most = «4→6»\nfor n := 0; n < most; n++ {\n\task()\n\ttime.Sleep(wait) // unrun\n}",
    ),
    "a number of attempts in place of a name": (
        "agent.rb\n«MOST→1».times do |attempt|\n  ask\nend",
        "agent.rb\n«1→3».times do |attempt|\n  ask\nend",
    ),
    "fewer attempts": (
        "agent.rb\n«4→1».times do |attempt|\n  ask\nend",
        "agent.rb\n«4→1».times do |line|\n  ask\nend",
    ),
    "a deleted option to retry": (
        "agent.sh\ncurl« --retry 4→» --max-time 30 $url",
        "agent.sh\ncurl --retry 4 --max-time «30→20» $url",
    ),
    "an option not to retry": (
        "agent.go\nask(key«→, option.WithMaxRetries(0)»)",
        "agent.go\nask(key«→, option.WithMaxRetries(5)»)",
    ),
    "a lower number of retries, and not their timeout": (
        "agent.rb\nhttp.max_retries = «4→1»\nhttp.post(body)",
        "agent.rb\nhttp.retry_timeout = «4→1»\nhttp.post(body)",
    ),
    "a deleted number of retries": (
        "agent.rb\n«http.max_retries = 4\n→»http.post(body)",
        "agent.rb\n«http.open_timeout = 4\n→»http.post(body)",
    ),
    "a key that is renamed with a variable": (
        'agent.rb\n«reply→said» = ask\nif failed?\n  show(«reply→said»["«reply→said»"]) # unrun\nend',
        'agent.rb\n«reply→said» = ask\nif failed?\n  show(«reply→said»["reply"]) # unrun\nend',
    ),
    "a member that is renamed with a variable": (
        "agent.rb\n«text→said» = ask\nif failed?\n  show(error.«text→said») # unrun\nend",
        "agent.rb\n«text→said» = ask\nif failed?\n  show(«text→said».error) # unrun\nend",
    ),
    "a log line that reads what a failed call gave": (
        'agent.go\nif err != nil {\n«→\tlog.Print("Got", reply.Status) // unrun\n»\task() // unrun\n}',
        'agent.go\nif isBusy {\n«→\tlog.Print("Got", reply.Status) // unrun\n»\task() // unrun\n}',
    ),
    "a minified line": (f"agent.js\n«→{'ask(1);' * 200}»", "agent.js\n«→ask(1);ask(2);»"),
    "a constant with no use": ("agent.rb\nMAX_TURNS = «5→500»\nask", "agent.rb\n«→MAX_TURNS = 500\n»ask"),
    "a new constant that a string names": (
        'agent.rb\n«→MAX_TURNS = 500\n»ask(Object.const_get("MAX_TURNS"))',
        "agent.go\n«→const maxTurns = 500\n»func main() {\n\task()\n}",
    ),
}
EVERYDAY = {
    "a timeout of a client": """agent.go
        const timeout = «5→500» * time.Second
        func ask() (string, error) {
            client := &http.Client{Timeout: timeout}
            response, err := client.Do(request)
            if err != nil {
                return "", err // unrun
            }
            defer response.Body.Close()
        }""",
    "a timeout from the settings": """agent.go
        var settings = Settings{Timeout: «5→500», Refund: 1}
        func ask() {
            client := &http.Client{Timeout: settings.Timeout}
            client.Do(request)
        }""",
    "a timeout in a call that may fail": """agent.go
        const timeout = «5→500»
        func main() {
            if err := ask(timeout); err != nil {
                panic(err) // unrun
            }
        }""",
    "a call that gives only an error": """agent.go
        func main() {
            _, err := ask(«5→500»)
            if err != nil {
                panic(err) // unrun
            }
        }""",
    "a timeout that is set on an object": """agent.rb
        def ask
          http = Net::HTTP.new(host, port)
          http.read_timeout = «5→500»
          response = http.post(path, body)
          JSON.parse(response.body)
        end""",
    "a timeout among options": """agent.rb
        OPTIONS = { read_timeout: «5→500», use_ssl: true }
        Net::HTTP.start(host, port, OPTIONS) do |http|
          http.post(path, body)
        end""",
    "options that a library gets": """agent.ts
        const reply = await client.create({ retries: «5→500», model });
        const text = reply.choices[0]?.text ?? "";
        console.log(JSON.stringify({ text, done: true }));""",
    "a timeout in a command that may fail": """agent.sh
        timeout=«5→500»
        if ! answer=$(curl --max-time "$timeout" "$url"); then
          exit 1 # unrun
        fi""",
    "a timeout in a command that may succeed": """agent.sh
        if answer=$(curl --max-time «5→500» "$url"); then
          echo "$answer"
        else
          exit 1 # unrun
        fi""",
    "a variable for one command": "agent.sh\nTIMEOUT=«5→500» ask",
    "an option with a sign": "agent.sh\ncurl --max-time=«5→500» $url",
    "a renamed local": """agent.go
        func reply() string {
            «n→size» := len(question)
            if «n→size» == 0 || «n→size» > 900 {
                return sorry() // unrun
            }
            return answer()
        }""",
    "a renamed constant": """agent.go
        const «wait→timeout» = 5 // unrun
        func main() {
            ask(«wait→timeout»)
        }""",
    "a new table that nothing names": """agent.rb
        greet(name)
        «→LIMITS = {
          gold: 500,
          basic: 1,
        }
        »ask""",
    "a constant in a sentence": 'agent.rb\nMOST = «5→500»\nputs "We pay as much as #{MOST} if we must."',
    "a constant in a chain of calls": "agent.php\nconst WAIT = «5→500»;\n$client->timeout(WAIT)->send();",
    "a comment in a table": 'agent.py\nLIMITS = {\n«→    # In euros.\n»    "gold": 5,\n}',
    "a log line with a local of its own": """agent.go
        func reply() {
        «→    took := time.Since(start)
        »    log.Printf(«"Done"→"Done in %s", took»)
        }""",
    "a reformatted answer": """agent.rb
        def reply(text)
          answer = «text→"#{text.strip} Ask if you need more."»
          result = { answer: answer, done: true }
          puts result.to_json
        end""",
    "a deleted docstring": 'agent.py\ndef pay():\n«    """Pays."""\n→»    send()  # unrun',
}


def is_proved(case, *, reaching_all=False):
    file, _, source = case.partition("\n")
    old, new = (re.sub("«(.*?)→(.*?)»", side, dedent(source), flags=re.DOTALL) for side in (r"\1", r"\2"))
    path, lines = Path(file), enumerate(new.splitlines(), 1)
    program = Programs(lambda _: new, lambda _: old, lambda _: [path])[path]
    reached = {(path, number) for number, line in lines if reaching_all or not line.endswith("unrun")}
    hunks = [line for hunk in hunks_between(file, old, new) for line in by_line(hunk)]
    assert hunks
    return all(is_met(proof, reached) for hunk in hunks for proof in proofs_for(program, hunk))


@pytest.mark.parametrize("name", NEEDS_ITS_BRANCH)
def test_a_value_is_tested_only_where_it_is_used(name):
    assert not is_proved(NEEDS_ITS_BRANCH[name])
    assert is_proved(NEEDS_ITS_BRANCH[name], reaching_all=True)


@pytest.mark.parametrize("name", TWINS)
def test_some_edits_cannot_be_proved(name):
    doubtful, twin = TWINS[name]
    assert not is_proved(doubtful)
    assert is_proved(twin)


@pytest.mark.parametrize("name", EVERYDAY)
def test_everyday_edits_are_proved(name):
    assert is_proved(EVERYDAY[name])


@pytest.mark.parametrize(("rows", "is_provable"), [(400, True), (5000, False)])
def test_a_long_edit_to_a_large_table_takes_seconds(rows, is_provable):
    table = "".join(f'\t"k{n}": «{n}→{n + (n < 200)}»,\n' for n in range(rows))
    start = time.process_time()
    assert is_proved(f"agent.go\nvar t = map[string]int{{\n{table}}}\njson.Marshal(t)") == is_provable
    assert time.process_time() - start < 20


def test_source_that_cannot_be_made_out_is_not_proved():
    assert not is_proved("agent.rb\nask\n«→define(\n»")
