"""Every command that the manual shows, in a block or in a sentence, parses. None is run here."""

import os
import re
import shlex
import subprocess
from itertools import dropwhile, groupby, takewhile
from unittest import mock

import pytest
import typer
from docs.manual import PAGES, ROOT, page_of

from docs import study_keys
from robustness.cli.app import app
from robustness.plugins.catalog import load_study
from robustness.study.reading import presets

PROGRAM = typer.main.get_command(app)
COMMANDS = {name: one for name, one in PROGRAM.commands.items() if not one.hidden}
IN_THE_CHECKOUT = re.compile(r"(?:benchmarks|clusters|examples|findings|robustness|tests)/[\w./-]*")
PLACEHOLDER = re.compile(r"\b[A-Z][A-Z_]*\b|…|\$")
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
# It hands what follows its name to `run`.
SLURM_TEMPLATE = "clusters/slurm.sbatch"


def flags_of(command):
    return [
        {*option.opts, *option.secondary_opts}
        for option in command.params
        if option.param_type_name == "option"
    ]


def all_flags():
    return [flags for command in [PROGRAM, *COMMANDS.values()] for flags in flags_of(command)]


def commands_in(script):
    """The words of each, without comments and redirections."""
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.shlex(line.removeprefix("$ "), posix=True, punctuation_chars="|&;<>")
        words.whitespace_split = True
        for is_joint, command in groupby(words, lambda word: word in ("|", "||", "&", "&&", ";")):
            if not is_joint:
                command = dropwhile(lambda word: re.match(r"[A-Z_]+=", word), command)
                yield [*takewhile(lambda word: word not in ("<", ">", ">>"), command)]


def check_command(words, is_whole):
    """A sentence may show a part of a command, and so leave out what it requires."""
    for word in words:
        if path := IN_THE_CHECKOUT.fullmatch(word.partition(":")[0]):
            assert (ROOT / path[0]).exists() or PLACEHOLDER.search(word), f"no file {path[0]}"
    match words:
        case ["robustness", *arguments] | ["python", "-m", "robustness", *arguments]:
            check_ours(arguments, is_whole)
        case ["sbatch", *arguments] if SLURM_TEMPLATE in arguments:
            check_ours(["run", *arguments[arguments.index(SLURM_TEMPLATE) + 1 :]], is_whole)
        case ["make", target, *_]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text(), f"no target {target}"
        case ["python", script, *arguments] if IN_THE_CHECKOUT.fullmatch(script):
            for flag in FLAG.findall(" ".join(arguments)):
                assert f'"{flag}"' in (ROOT / script).read_text(), f"no flag {flag}"


def check_ours(words, is_whole):
    if not words or words[0].startswith("-"):
        assert set(words) <= {"--help"}.union(*flags_of(PROGRAM)), "no such flag"
        return
    name, *arguments = words
    if PLACEHOLDER.fullmatch(name):
        return
    assert name in COMMANDS, f"no command {name}"
    command = COMMANDS[name]
    if is_whole and "--help" not in arguments:
        command.make_context(name, [*arguments])
    parser = command.make_parser(typer.Context(command))
    # A sentence may end a command with a flag that lacks its value.
    given, _, _ = parser.parse_args(arguments if is_whole else [*arguments, "…"])
    study, overrides = given.get("study", given.get("preset")), given.get("overrides") or []
    if isinstance(study, str) and not (PLACEHOLDER.search(study) or study.endswith(".yaml")):
        assert study in presets(), f"no preset {study}"
        only = given.get("only") or []
        if name != "compare" and not PLACEHOLDER.search(" ".join(overrides + only)):
            if overrides or only:
                load_study(study, overrides, only)
            return
    for override in overrides:
        check_override(override)


def check_override(override):
    """For a study that is not at hand."""
    top, *keys = override.partition("=")[0].split(".")
    assert top in study_keys.TOP or PLACEHOLDER.search(top), f"no key {top}"
    if top in ("tasks", "optimizers", "names") and keys:
        label = keys.pop(0)
        if re.fullmatch("[A-Z]+[a-z].*", label):
            return  # A class of the reader's, which has keys of its own.
    for key in keys:
        assert PLACEHOLDER.search(key) or key in study_keys.below()[top], f"no key {key} in {top}"


def check_sentence(code, page):
    words = code.split()
    if words[0] in COMMANDS and len(words) > 1:
        check_command(next(commands_in(f"robustness {code}")), is_whole=False)
    elif words[0] in ("robustness", "make", "python") or IN_THE_CHECKOUT.match(code):
        check_command(next(commands_in(code)), is_whole=False)
    elif FLAG.match(code):
        for flag in FLAG.findall(code):
            assert flag in set().union(*all_flags(), flags_of_others(page)), f"no flag {flag}"
        for override in re.findall(r"--set '?([^\s']+)", code):
            check_override(override)


def flags_of_others(page):
    """Those of the other programs, scripts and templates that this page shows."""
    scripts = [block.code for block in page.written_in("console")]
    others = [" ".join(w) for s in scripts for w in commands_in(s) if w[:1] != ["robustness"]]
    files = [ROOT / name for name in IN_THE_CHECKOUT.findall(page.text)]
    texts = [file.read_text() for file in files if file.suffix in (".py", ".sbatch")]
    return {"--help", *FLAG.findall(" ".join(others + texts))}


def check_block(script):
    checked = subprocess.run(["bash", "-n"], input=script, capture_output=True, text=True)
    assert not checked.returncode, checked.stderr
    for words in commands_in(script):
        if words[:1] == ["export"]:
            os.environ.update(word.split("=", 1) for word in words[1:] if word.startswith("RAY_"))
        check_command(words, is_whole=True)


def faults(page):
    checks = [(b.place, check_block, b.code) for b in page.written_in("sh", "console")]
    checks += [(code, check_sentence, code, page) for code in page.inline]
    found = []
    with mock.patch.dict(os.environ):
        for place, check, *arguments in checks:
            try:
                check(*arguments)
            except Exception as error:
                found.append(f"{place}: {error}".splitlines()[0])
    return found


@pytest.mark.parametrize("page", PAGES.values(), ids=repr)
def test_every_command_parses(page):
    assert faults(page) == []


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("`robustness train quickstart`", "no command train"),
        ("`robustness plan quikstart`", "no preset quikstart"),
        ("`status --follow`", "--follow"),
        ("`--until-done`", "no flag --until-done"),
        ("`--set tasks.TASK.stepz=1`", "no key stepz in tasks"),
        ("`plan study.yaml --set seed=1`", "no key seed"),
        ("`plan quickstart --set tasks.gan.imratio=0.1`", "imratio"),
        ("`make docs`", "no target docs"),
        ("`python benchmarks/gone.py`", "no file benchmarks/gone.py"),
        ("`python benchmarks/verdicts.py --fast`", "no flag --fast"),
        ("```console\nrobustness analyze results\n```", "out"),
        ("```console\nrobustness status a b\n```", "extra argument"),
        ("```console\ncd a && robustness list \\\n  --all > b\n```", "--all"),
        ("```console\nsbatch -N2 clusters/slurm.sbatch quickstart --fast\n```", "--fast"),
        ("```console\nfor a in b; do\n```", "syntax error"),
    ],
)
def test_a_wrong_command_is_found(text, fault):
    (found,) = faults(page_of(text))
    assert fault in found.partition(": ")[2]


def test_the_page_creates_the_account_that_the_gcp_template_names():
    (name,) = re.findall(r"email: ([\w-]+)@", (ROOT / "clusters/gcp.yaml").read_text())
    assert f"service-accounts create {name}\n" in PAGES["clusters.md"].text


def test_the_manual_names_every_command_flag_and_study_key():
    code = [text for page in PAGES.values() for text in page.inline]
    code += [block.code for page in PAGES.values() for block in page.blocks]
    starts = set(re.findall(r"^(?:robustness )?([a-z]+)(?: |$)", "\n".join(code), re.M))
    words = set(re.findall(r"[\w-]+", " ".join(code)))
    missing = [name for name in COMMANDS if name not in starts]
    # Typer adds this one, beside --install-completion.
    words.add("--show-completion")
    missing += [min(flags) for flags in all_flags() if not flags & words]
    missing += study_keys.TOP.union(*study_keys.below().values()) - words
    assert sorted(set(missing)) == []
