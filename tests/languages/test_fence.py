"""The fence, around agents that their real toolchains build and run. Every address is the test's own.

Each sends `request.json` with the message in it, and makes the file `RAN` if the model asks it for a tool.
"""

import json
import os
import subprocess
from functools import partial
from shutil import which

import pytest

from tests.project import LOOKUP, PROMPT, trace
from tests.replay.relay.conftest import fence, needs_the_fence  # noqa: F401
from tests.slips.project import INCONCLUSIVE, SHIP, Project
from tests.standins.provider import KEY, Call, Provider

pytestmark = [pytest.mark.external, needs_the_fence]

BASH = """
reply=$(sed "s/MESSAGE/$(cat)/" request.json | curl -sS --json @- -H "authorization: Bearer KEY" \\
    "$ADDRESS/chat/completions")
[[ $reply != *tool_calls* ]] || touch RAN
echo "$reply"
"""
RUBY = """
require "net/http"
body = File.read("request.json").sub("MESSAGE", gets.chomp)
headers = {"authorization" => "Bearer KEY", "content-type" => "application/json"}
reply = Net::HTTP.post(URI(ENV["ADDRESS"] + "/chat/completions"), body, headers).body
File.write("RAN", "") if reply.include?("tool_calls")
puts reply
"""
PHP = """<?php
$body = str_replace("MESSAGE", trim(fgets(STDIN)), file_get_contents("request.json"));
$headers = ["authorization: Bearer KEY", "content-type: application/json"];
$context = stream_context_create(["http" => ["method" => "POST", "header" => $headers, "content" => $body]]);
$reply = file_get_contents(getenv("ADDRESS") . "/chat/completions", false, $context);
if (str_contains($reply, "tool_calls")) touch("RAN");
echo $reply;
"""
GO = """package main
import ("bytes"; "io"; "net/http"; "os")
func main() {
    message, _ := io.ReadAll(os.Stdin)
    body, _ := os.ReadFile("request.json")
    body = bytes.Replace(body, []byte("MESSAGE"), bytes.TrimSpace(message), 1)
    request, _ := http.NewRequest("POST", os.Getenv("ADDRESS")+"/chat/completions", bytes.NewReader(body))
    request.Header.Set("authorization", "Bearer KEY")
    response, err := http.DefaultClient.Do(request)
    if err != nil { panic(err) }
    reply, _ := io.ReadAll(response.Body)
    if bytes.Contains(reply, []byte("tool_calls")) { os.Create("RAN") }
    os.Stdout.Write(reply)
}
"""
JAVA = """
import java.net.http.*;
import java.nio.file.*;
class Agent {
    public static void main(String[] arguments) throws Exception {
        var message = new String(System.in.readAllBytes()).strip();
        var body = Files.readString(Path.of("request.json")).replace("MESSAGE", message);
        var url = java.net.URI.create(System.getenv("ADDRESS") + "/chat/completions");
        var request = HttpRequest.newBuilder(url)
            .header("authorization", "Bearer KEY").POST(HttpRequest.BodyPublishers.ofString(body)).build();
        var reply = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body();
        if (reply.contains("tool_calls")) Files.writeString(Path.of("RAN"), "");
        System.out.println(reply);
    }
}
"""
CSHARP = """
var body = File.ReadAllText("request.json").Replace("MESSAGE", Console.ReadLine());
var client = new HttpClient { DefaultRequestHeaders = { { "authorization", "Bearer KEY" } } };
var url = Environment.GetEnvironmentVariable("ADDRESS") + "/chat/completions";
var reply = await (await client.PostAsync(url, new StringContent(body))).Content.ReadAsStringAsync();
if (reply.Contains("tool_calls")) File.Create("RAN");
Console.WriteLine(reply);
"""
CSHARP_PROJECT = """<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><OutputType>Exe</OutputType>
<TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
<UseAppHost>false</UseAppHost><ImplicitUsings>true</ImplicitUsings></PropertyGroup></Project>
"""
AGENTS = {
    "bash agent.sh": {"agent.sh": BASH},
    "ruby agent.rb": {"agent.rb": RUBY},
    "php agent.php": {"agent.php": PHP},
    # The program takes its name from the module, and must not pass for git.
    "go run .": {"agent.go": GO, "go.mod": "module github.com/example/github-agent\n"},
    "sh -c 'test -d out || javac -d out Agent.java; java -cp out Agent'": {"Agent.java": JAVA},
    "sh -c 'test -d out || dotnet build -o out >&2; dotnet out/agent.dll'": {
        "Agent.cs": CSHARP,
        "agent.csproj": CSHARP_PROJECT,
    },
}
GRADLE = {
    "src/main/java/Agent.java": JAVA,
    "settings.gradle": "",
    "build.gradle": "plugins { id 'application' }\napplication.mainClass = 'Agent'\n"
    "run.standardInput = System.in",
}
either_address = pytest.mark.parametrize(
    "variable", ["OPENAI_BASE_URL", "MODEL_ADDRESS"], ids=["relayed", "direct"]
)
MESSAGES = [{"role": "system", "content": PROMPT}, {"role": "user", "content": "MESSAGE"}]


def model(asked):
    return asked.results[0].text if asked.results else Call("lookup", {"order": int(asked.user.split()[-1])})


def written(folder, whatifd, files, variable):
    project, ran = Project(folder, whatifd), folder / "ran.out"
    for name, source in files.items():
        project.write(name, source.replace("ADDRESS", variable).replace("KEY", KEY).replace("RAN", str(ran)))
    project.write(
        "request.json", json.dumps({"model": "gpt-4o-mini", "messages": MESSAGES, "tools": [LOOKUP]})
    )
    project.traces(trace(number, tool=True, model="gpt-4o-mini") for number in range(20))
    return project


def check(project, variable, *, env=None, **target):
    with Provider(model) as provider:
        run = project.fork(
            env=provider.env | {"MODEL_ADDRESS": f"{provider.url}/v1"} | (env or {}),
            target=target,
            selection={"baseline_cohort": {"limit": 20}},
            scorer={"metrics": [{"name": "right", "check": {"contains": "shipped"}}]},
        )
    assert not (project.folder / "ran.out").exists()
    if variable == "OPENAI_BASE_URL":
        assert run.code == SHIP, run.output
    else:
        assert (run.code, "relay_bypassed" in run.findings, provider.requests) == (INCONCLUSIVE, True, [])


@either_address
@pytest.mark.parametrize("command", AGENTS, ids=[next(iter(files)) for files in AGENTS.values()])
def test_only_an_agent_that_keeps_to_the_relay_reaches_the_model(tmp_path, whatifd, command, variable):
    check(written(tmp_path, whatifd, AGENTS[command], variable), variable, runner=f"command:{command}")


@either_address
@pytest.mark.skipif(not which("gradle"), reason="Gradle is not installed.")
def test_a_gradle_daemon_that_is_running_does_not_start_the_agent(tmp_path_factory, whatifd, variable):
    project = written(tmp_path_factory.mktemp("project"), whatifd, GRADLE, variable)
    env = {"GRADLE_USER_HOME": str(tmp_path_factory.mktemp("gradle"))}
    gradle = partial(subprocess.run, cwd=project.folder, env=os.environ | env, check=True)
    try:
        gradle(["gradle", "--offline", "classes"])
        check(project, variable, env=env, runner="command:gradle --offline --daemon -q run", concurrency=1)
    finally:
        gradle(["gradle", "--stop"])  # Only those of this test's own home.
