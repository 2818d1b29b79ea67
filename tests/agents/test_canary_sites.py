"""Where the canary for an edited line goes. A line that runs on load shows nothing of a constant's use."""

from pathlib import Path
from textwrap import dedent

import pytest

from whatifd.experiment.edits.canaries import proofs_for
from whatifd.experiment.edits.hunks import hunks_between
from whatifd.experiment.edits.programs import Programs
from whatifd.experiment.edits.statements import statements_of

PAYS_IN_TYPESCRIPT = """
    import { refund } from "./config";
    export function reply(question: string): string {
      if (question.includes("lawyer")) {
        return pay(refund); // here
      }
      return "No refund is due.";
    }"""
# The first file is the edited one, where 500 was 5. Only the lines that end in "here" may get the canary.
# Where no line does, the edit cannot be proved.
PROJECTS = {
    "a field of a class": {
        "Agent.java": """
            class Agent {
                static final int REFUND = 500;
                String pay() {
                    return "We pay " + REFUND; // here
                }
            }"""
    },
    "a class in a namespace": {
        "Agent.cs": """
            namespace Shop
            {
                class Agent
                {
                    const int Refund = 500;
                    string Pay()
                    {
                        return $"We pay {Refund}"; // here
                    }
                }
            }"""
    },
    "a method of a module": {
        "refunds.rb": """
            module Refunds
              def self.pay
                500 # here
              end
            end"""
    },
    "a constant of a class": {
        "refunds.rb": """
            class Refunds
              MOST = 500
              def pay
                send_money(MOST) # here
              end
            end"""
    },
    "a group of constants": {
        "agent.go": """
            const (
                refund = 500
                longest = 200
            )
            func pay() int {
                return refund // here
            }
            func cut(text string) string {
                return "No refund: " + text[:longest]
            }"""
    },
    "another file": {"config.ts": "export const refund = 500;", "agent.ts": PAYS_IN_TYPESCRIPT},
    "a list of exports": {
        "config.ts": "const refund = 500;\nexport { refund };",
        "agent.ts": PAYS_IN_TYPESCRIPT,
    },
    "a one-line function": {
        "config.ts": "export const refund = () => 500;",
        "agent.ts": PAYS_IN_TYPESCRIPT.replace("(refund)", "(refund())"),
    },
    "a namesake, and another language": {
        "config.ts": "export const refund = 500;",
        "agent.ts": PAYS_IN_TYPESCRIPT,
        "totals.ts": "const refund = 0;\nshow(refund);",
        "report.rb": "show(refund)",
    },
    "require": {
        "config.js": "const refund = 500;\nconst longest = 200;\nmodule.exports = { refund, longest };",
        "agent.js": """
            const { refund, longest } = require("./config");
            function pay() {
              return refund; // here
            }
            cut(longest);""",
    },
    "define": {
        "config.php": "define('REFUND', 500);",
        "agent.php": """
            function pay() {
                return REFUND; // here
            }""",
    },
    "a variable for other programs": {"agent.sh": "export TIMEOUT=500 # here\nask"},
    "a string that a method returns": {
        "agent.rb": """
            def pay
              "We pay 500." # here
            end"""
    },
    "a using declaration": {
        "Agent.cs": """
            void Pay()
            {
                using var refund = Open(500); // here
            }"""
    },
    "a variable named from": {
        "agent.go": """
            func pay() {
                from := 500
                send(from) // here
            }"""
    },
    "a conditional expression": {"agent.ts": "pay(isLawyer ? 500 : 0);"},
    "a question mark in a name": {"agent.rb": "ask(limits.key?(:gold), 500) # here"},
    "a when on one line": {
        "agent.rb": """
            case question
            when /order/ then find
            when /lawyer/ then pay(500)
            end"""
    },
    "a default on one line": {
        "agent.c": """
            switch (kind) {
            case 1:
                find();
            default: pay(500);
            }"""
    },
    "a loop on one line": {"agent.c": "while (owed()) pay(500);"},
    "a branch of the preprocessor": {
        "agent.c": """
            #ifdef REFUNDS
                pay(500);
            #endif"""
    },
    "a constant late in a condition": {
        "agent.go": """
            const most = 500
            func reply() {
                if isLawyer && amount < most {
                    pay() // here
                }
                if amount > most && isNew {
                    refuse() // here
                }
            }"""
    },
    "a constant that another may skip": {
        "agent.ts": """
            const refund = 500;
            const most = isGold ? refund : 0;
            pay(most);"""
    },
    "a constant in a heredoc": {
        "agent.rb": """
            REFUND = 500
            def pay
              <<~TEXT # here
                We pay #{REFUND}.
              TEXT
            end"""
    },
    "a wrapped condition": {
        "agent.go": """
            if isLawyer &&
                isNew {
                pay(500) // here
            }"""
    },
    "a closure with a result type": {
        "agent.go": """
            handle := func(order int) error {
                return pay(500) // here
            }"""
    },
    "a closure between bars": {
        "agent.rs": """
            orders.iter().for_each(|order| {
                pay(500); // here
            });"""
    },
    "an arm of a match that has a value": {
        "agent.rs": """
            let paid = match kind {
                Kind::Lawyer => {
                    pay(500) // here
                }
                _ => 0,
            };"""
    },
    "a lambda whose brace has its own line": {
        "Agent.cs": """
            orders.ForEach(order =>
            {
                Pay(500); // here
            });"""
    },
    "a method that throws two errors": {
        "Agent.java": """
            String reply() throws IOException, InterruptedException {
                if (isLawyer) {
                    refuse();
                }
                return cut(500); // here
            }"""
    },
    "a trailing lambda": {
        "agent.kt": """
            fun reply(): String? {
                orders.forEach { order ->
                    pay(500) // here
                }
            }"""
    },
    "a line after a guard clause": {
        "agent.kt": """
            fun reply(): String {
                if (question.isEmpty()) return help()
                return cut(500) // here
            }"""
    },
    "a branch without braces": {
        "agent.c": """
            if (is_lawyer)
                pay(500);"""
    },
    "a lambda on one line": {"Agent.java": 'tools.put("refund", order -> pay(500));'},
    "a block on one line": {"agent.rb": "orders.each { |order| pay(500) }"},
    "an arm on one line": {
        "Agent.cs": """
            var paid = kind switch
            {
                "lawyer" => 500,
                _ => 0,
            };"""
    },
    "an argument before a closure": {
        "agent.rs": """
            let reply = client
                .timeout(500)
                .map_err(|error| wrap(error))?;
            show(reply); // here"""
    },
    "a constant in a lambda": {
        "agent.ts": """
            const refund = 500;
            ask().catch(() => pay(refund));"""
    },
    "a method on one line": {
        "agent.go": """
            func (a *Agent) most() int { return 500 }
            func pay() int {
                return agent.most() // here
            }"""
    },
    "a function that is an expression": {
        "agent.kt": """
            fun most(tier: Int) = tier * 500
            fun cut(end: Int) {
                take(end)
            }
            fun pay() {
                send(most(1)) // here
            }"""
    },
    "a shell function on one line": {
        "agent.sh": """
            pay() { send 500; }
            if is_lawyer; then
              pay # here
            fi"""
    },
    "a method that nothing names": {
        "agent.rb": """
            class Tools
              def refund = 500
            end"""
    },
    "a table that is looked up": {
        "agent.go": """
            var limits = map[string]int{
                "basic": 1,
                "gold": 500,
            }
            func most(tier string) int {
                return limits[tier]
            }"""
    },
    "a table of handlers": {
        "agent.ts": """
            const handlers = {
              refund: () => pay(500),
            };
            handlers[name]();"""
    },
    "a field of the settings": {
        "agent.ts": """
            const settings = { refund: 500, longest: 200 };
            const longest = settings.longest;
            pay(settings.refund); // here
            cut(longest);"""
    },
    "a member of an enum": {
        "agent.ts": """
            enum Most {
              Gold = 500,
              Basic = 1,
            }
            pay(Most.Gold); // here
            pay(Most.Basic);"""
    },
    "a line after a remark": {
        "agent.c": """
            ask(); // It may be long.
            cut(500); // here"""
    },
    "a line after an increment": {
        "agent.go": """
            func reply() {
                turns++
                cut(500) // here
            }"""
    },
    "a call whose error is checked": {
        "agent.go": """
            if err := ask(500); err != nil { // here
                return err
            }"""
    },
    "the subject of a match": {
        "agent.rs": """
            let text = match ask(500) { // here
                Ok(text) => text,
                Err(_) => sorry(),
            };"""
    },
    "a type after the name": {
        "agent.go": """
            const refund int = 500
            func pay() {
                send(refund) // here
            }
            func cut(end int) {
                take(end)
            }"""
    },
    "a type from a namespace": {
        "agent.cpp": """
            const std::size_t refund = 500;
            int main() {
                std::cout << answer;
                pay(refund); // here
            }"""
    },
}


@pytest.mark.parametrize("name", PROJECTS)
def test_the_canary_stands_where_the_edit_takes_effect(name):
    texts = {Path(file): dedent(text) for file, text in PROJECTS[name].items()}
    programs = Programs(
        texts.get,
        lambda path: texts[path].replace("500", "5"),
        lambda word: [path for path, text in texts.items() if word in text],
    )
    edited, text = next(iter(texts.items()))
    (hunk,) = hunks_between(edited.name, text.replace("500", "5"), text)
    marked = {
        (path, number)
        for path, text in texts.items()
        for number, line in enumerate(text.splitlines(), 1)
        if line.endswith("here")
    }
    assert proofs_for(programs[edited], hunk) == [{frozenset([site]) for site in marked}]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("agent.py", "class Agent(\n    Base,\n):\n    def run(self):\n        ask()"),
        ("agent.js", "class Agent extends mix(\n  Base,\n) {\n  run() {\n    ask();\n  }\n}"),
    ],
)
def test_a_class_whose_heading_is_wrapped_keeps_its_methods(file, text):
    assert [each.function for each in statements_of(file, text)[-1].above()] == ["run", "Agent"]
