"""Gives real coding agents a task on a scripted model, and reports how much of each follow-up prompt was cached.

Each agent must be on the PATH. It is set up by `varve connect`, in a home folder that is thrown away, and may run
any command without asking: the script chooses them all.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import END, ROOT, TEMPLATE, VOCABULARY, ScriptedServer, call, thought

TASK = "Count the lines of notes.txt into total.txt."
COMMANDS = ["seq 2 > notes.txt", "cat notes.txt", "echo three >> notes.txt", "wc -l < notes.txt > total.txt"]
ANSWER = "The file has 3 lines."
LEAST_CACHED = 0.95


@dataclass
class Agent:
    command: list[str]
    shell_tool: str
    arguments: dict[str, str]  # of that tool; "{}" is the shell command
    quiet: dict[str, str] = field(default_factory=dict)  # turns off update checks, telemetry and daemons


CODEX_QUIET = ["-c", "check_for_update_on_startup=false", "-c", "analytics.enabled=false"]
AGENTS = {
    "claude-code": Agent(
        ["claude", "--print", TASK, "--allowedTools", "Bash"],
        "Bash",
        {"description": "The next step", "command": "{}"},
        {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
    ),
    "codex": Agent(
        [
            "codex",
            "exec",
            "--profile",
            "varve",
            "--skip-git-repo-check",
            "-s",
            "danger-full-access",
            *CODEX_QUIET,
            TASK,
        ],
        "exec_command",
        {"login": "false", "cmd": "{}"},
    ),
    "opencode": Agent(
        ["opencode", "run", TASK],
        "bash",
        {"description": "The next step", "command": "{}"},
        {f"OPENCODE_DISABLE_{part}": "1" for part in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")},
    ),
    "hermes": Agent(["hermes", "chat", "--quiet", "--query", TASK], "terminal", {"timeout": "60", "command": "{}"}),
    "cline": Agent(
        ["cline", "--act", "--auto-approve", "true", TASK],
        "run_commands",
        {"commands": '["{}"]'},
        {"CLINE_NO_AUTO_UPDATE": "1", "CLINE_TELEMETRY_DISABLED": "1", "CLINE_SESSION_BACKEND_MODE": "local"},
    ),
}


def reply(agent: Agent, prompt: str) -> list[str]:
    step = prompt.count("<tool_response>\n")
    if "<tools>" not in prompt:
        words = "Counting lines"  # a title, or some other side request
    elif step < len(COMMANDS):
        words = call(agent.shell_tool, **{key: text.format(COMMANDS[step]) for key, text in agent.arguments.items()})
    else:
        words = ANSWER
    return [thought(f"This is step {step}.", words) if prompt.endswith("<think>\n") else words, END]


def cached_shares(server: ScriptedServer) -> list[float]:
    """Of the conversation's prompts after its first. Side requests, which have no tools, are shorter."""
    with urllib.request.urlopen(server.url + "/metrics", timeout=60) as response:
        requests: list[Any] = json.load(response)["requests"]
    first = min((r["prompt_tokens"] for r in requests if r["finish"] == "tool_calls"), default=sys.maxsize)
    return [r["reused"] / r["prompt_tokens"] for r in reversed(requests) if r["prompt_tokens"] > first]


def try_agent(name: str, server: ScriptedServer, program: Path, home: Path) -> bool:
    agent = AGENTS[name]
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", **agent.quiet}

    def run(*command: str | Path) -> str:
        options: Any = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return str(subprocess.run(command, cwd=home, env=environment, text=True, timeout=600, **options).stdout)

    output = run(program, "connect", name, "--write", "--url", server.url) + run(*agent.command)
    shares, total = cached_shares(server), home / "total.txt"
    finished = ANSWER in output and total.exists() and total.read_text().strip() == "3"
    passed = finished and len(shares) >= len(COMMANDS) and min(shares) >= LEAST_CACHED
    cached = ", ".join(f"{share:.1%}" for share in shares)
    print(f"{name}: {'finished' if finished else 'did not finish'}; follow-up prompts cached: {cached}")
    print(server.log() if passed else server.log() + output)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="+", choices=AGENTS)
    parser.add_argument("--varve", type=Path, default=ROOT / "build/bin/varve")
    parser.add_argument("--vocabulary", type=Path, default=VOCABULARY, help="a GGUF with the tokenizer")
    parser.add_argument("--template", type=Path, default=TEMPLATE)
    options = parser.parse_args()

    def passes(name: str) -> bool:
        server = ScriptedServer(262144, options.template, options.vocabulary, lambda text: reply(AGENTS[name], text))
        try:
            with tempfile.TemporaryDirectory() as home:
                return try_agent(name, server, options.varve.resolve(), Path(home))
        finally:
            server.stop()

    return sum(not passes(name) for name in options.agents)


if __name__ == "__main__":
    sys.exit(main())
