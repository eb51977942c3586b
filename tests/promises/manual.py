"""What a release's user docs show: that alone is promised to programs."""

import re
import shlex

_FOR_CONTRIBUTORS = ("code-map.md",)
_OURS = re.compile(r"(uw-restore(-train)?|-m uw_restore_training|ros2 launch uw_restore|ros2 param set) .*")


def read_manual(checkout):
    pages = [checkout / "README.md", *sorted(checkout.glob("docs/*.md"))]
    return "\n".join(page.read_text() for page in pages if page.name not in _FOR_CONTRIBUTORS)


def blocks(manual, *languages):
    return [code for language, code in re.findall(r"```(\w*)\n(.*?)```", manual, re.S) if language in languages]


def commands(manual):
    """Each of our commands as a list of words, once for each turn of a loop. Those that need a shell are left out."""
    found = []
    for block in blocks(manual, "bash", "sh"):
        name, values = "", [""]
        for line in block.replace("\\\n", " ").splitlines():
            if loop := re.match(r"for (\w+) in (.*); do", line):
                name, values = f"${loop[1]}", loop[2].split()
            elif (ours := _OURS.search(line)) and not re.search(r'\{/?\}|"\$', line):
                command = ours[0].replace("-m uw_restore_training", "uw-restore-train")
                turns = [command.replace(name, value) for value in values] if name else [command]
                found += [shlex.split(turn, comments=True) for turn in turns]
    return [list(words) for words in dict.fromkeys(map(tuple, found))]


def promised(surface, manual):
    """The part of a release's surface that its manual names in code, and the manual's examples."""
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.S))
    words = {*re.findall(r"--[\w-]+|\w[\w-]*", code), "__init__", "__call__"}

    def named(mapping):
        return {name: value for name, value in mapping.items() if name.split(".")[-1].split()[-1] in words}

    def with_named_flags(described):
        return {name: {**each, "flags": named(each["flags"])} for name, each in named(described).items()}

    return {
        "python": named(surface["python"]),
        "commands": with_named_flags(surface["commands"]),
        "training_commands": with_named_flags(surface["training_commands"]),
        "launch": {file: named(arguments) for file, arguments in surface["launch"].items()},
        "parameters": named(surface["parameters"]),
        "examples": [shlex.join(command) for command in commands(manual)],
        "snippets": blocks(manual, "python"),
    }
