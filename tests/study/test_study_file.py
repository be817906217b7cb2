import pytest
from hypothesis import given
from hypothesis import strategies as st

from robustness import InputError
from robustness.plugins.catalog import load_study
from robustness.plugins.tasks import load_tasks
from robustness.study.axes import axis
from robustness.study.packing import form_packs, packable_groups
from robustness.study.reading import presets

CLEAN = """\
name: example
seeds: 2
tasks:
  toy: {workload: quadratic, start: [0.1, 0], steps: 40}
  auc: {workload: auc, imratio: 0.1}
grid:
  gamma: {log: [0.0001, 100], num: 3}
  lambda: [0.1, 1]
optimizers:
  adafm:
  rsgda: {beta: [0.5, 0.9]}
"""
NESTED_ALIASES = "[&a0 [1], " + "".join(f"&a{n + 1} [{f'*a{n}, ' * 9}], " for n in range(12)) + "]"


@pytest.fixture
def load(tmp_path):
    def loaded(text, *overrides, **options):
        (tmp_path / "study.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_study(tmp_path / "study.yaml", overrides, **options)

    return loaded


def ids(loaded):
    return {trial.trial_id for trial in load_tasks(loaded)[0].trials()}


def test_grids_defaults_and_seeds(load):
    study = load(CLEAN).study
    assert study.sizes() == {
        ("toy", "adafm"): 12,
        ("toy", "rsgda"): 24,
        ("auc", "adafm"): 12,
        ("auc", "rsgda"): 24,
    }
    assert study.cells("toy", "adafm")[0] == {
        "gamma": 1e-4,
        "lambda": 0.1,
        "delta": 0.001,
        "order": "simultaneous",
    }


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("0.0001, 100", "1e-4, 1E2"),
        CLEAN.replace("0.0001, 100", "100, .0001"),
        CLEAN.replace("[0.1, 1]", "['0.1', 1.0, 1/10]"),
        CLEAN.replace("[0.1, 1]", "\n    - 0.1  # small\n    - 1"),
        CLEAN.replace("seeds: 2", "seeds: [0, 1]"),
        CLEAN.replace("adafm:", "adafm: {}"),
        CLEAN.replace("0.0001", "!!float 1e-4"),
        CLEAN.replace("steps: 40", "steps: 040"),
        CLEAN.replace("steps: 40", "steps: 4_0"),
        CLEAN.replace("steps: 40", "<<: {steps: 40, start: [1, 1]}"),
        CLEAN.replace("log: [", "log:["),
        CLEAN.partition("  adafm")[0] + "  {adafm:, rsgda:{beta:[0.5, 0.9]}}",
        "%YAML 1.1\n---\n" + CLEAN,
        CLEAN.replace("\n", "  \r\n"),
        "\ufeff---\n" + CLEAN,
        CLEAN.encode("utf-16"),
    ],
)
@pytest.mark.slow
def test_a_file_as_people_type_it(load, typed):
    assert load(typed).study == load(CLEAN).study


def test_labels_stay_text(load):
    study = load(
        "name: no\ntasks: {010: {workload: quadratic}}\noptimizers: {on: {use: adafm}}"
    ).study
    assert (study.name, list(study.sizes())) == ("no", [("010", "on")])


@pytest.mark.parametrize("name", ["0.10", "1e3", "true", "2025-01-02", "1:30", "=", "a:[b]", "a:,"])
def test_a_name_stays_as_typed(load, name):
    for typed in (name, f"'{name}'"):
        assert load(CLEAN.replace("example", typed)).study.name == name


def test_a_switch_takes_the_words_of_either_yaml(load):
    for words, meant in [("true yes On", True), ("False no off", False)]:
        for word in words.split():
            assert load(f"{CLEAN}resources: {{compile: {word}}}").resources.compile is meant


def test_blocks_unite_their_cells_and_may_name_tasks(load):
    blocks = "  vradagda:\n    - {beta: 0.9}\n    - {beta: [0.5, 0.9], gamma: 100, tasks: [auc]}\n"
    sizes = load(CLEAN + blocks).study.sizes()
    assert (sizes["toy", "vradagda"], sizes["auc", "vradagda"]) == (12, 16)


def test_a_grid_key_reaches_the_optimizers_that_have_it(load):
    study = load(CLEAN, "grid.delta=[0, 0.1]", "grid.order=[simultaneous, alternating]").study
    assert (study.sizes()["toy", "adafm"], study.sizes()["toy", "rsgda"]) == (48, 48)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("adafm:", "adafn:", "optimizers.adafn: unknown optimizer 'adafn'; did you mean 'adafm'"),
        ("quadratic", "quadratik", "tasks.toy.workload: .*did you mean 'quadratic'"),
        ("seeds:", "seed:", "seed: unknown key 'seed'; did you mean 'seeds'"),
        ("imratio", "im_ratio", "tasks.auc.im_ratio: .*did you mean 'imratio'"),
        ("beta:", "betta:", "optimizers.rsgda.betta: .*did you mean 'beta'"),
        ("lambda:", "lamda:", "grid.lamda: .*did you mean 'lambda'"),
        ("imratio: 0.1", "dataset: cifar", "tasks.auc: .*did you mean 'cifar10'"),
        ("imratio: 0.1", "model: dcgan", "tasks.auc.model: should be 'mlp', 'cnn' or 'resnet20'"),
        ("imratio: 0.1", "model: cnn, width: 64", "`width` multiplies"),
        ("  adafm:", "  adafm:\n  adafm:", "duplicate key 'adafm' on lines 10 and 11"),
        ("adafm:", "adafm: {<<: {delta: 0}, order: a, order: b}", "duplicate key 'order'"),
        ("[0.1, 1]", "{{ rates }}", "line 8: a key must be text"),
        ("[0.1, 1]", "[0.1, 1", "line 9, column 11"),
        ("name:", "%YAML 1.3\n---\nname:", "not YAML 1.2"),
        ("name: ", "name:\xa0", "line 2.*no-break spaces"),
        ("[0.1, 1]", "*rates", "line 8.*undefined alias 'rates'"),
        ("[0.1, 0]", "&a [*a, *a]", "aliases stand for more than 1,000,000 values"),
        ("[0.1, 0]", NESTED_ALIASES, "aliases stand for more than 1,000,000 values"),
        ("[0.1, 0]", "[" * 400 + "]" * 400, "nested too deeply|tasks.toy.start"),
        ("[0.1, 1]", "[-0.1, 1]", "grid.lambda: -0.1 is not allowed.*at least 0"),
        ("adafm:", "adafm: {delta: 0.34}", "optimizers.adafm.delta: .*below 0.333333"),
        ("adafm:", "adafm: {delta: 1/3}", "optimizers.adafm.delta: .*below 0.333333"),
        ("adafm:", "adafm: {order: both}", "one of simultaneous, alternating"),
        ("adafm:", "adafm: {tasks: [tot]}", "tasks: .*did you mean 'toy'"),
        ("adafm:", "adafm: {use: nowhere.py:X}", "cannot read .*nowhere.py"),
        ("0.0001,", "0,", "grid.gamma: a log axis cannot reach 0"),
        ("[0.1, 1]", "[]", "grid.lambda: the axis is empty"),
        ("[0.1, 1]", "", "grid.lambda: the axis is empty"),
        ("[0.1, 1]", "[.nan]", "not a finite number"),
        ("[0.1, 1]", "0,1", "use a decimal point"),
        ("[0.1, 1]", "[0,1, 0,5]", "decimal commas"),
        ("[0.1, 1]", "[0,001]", "decimal commas"),
        ("[0.1, 1]", "{linear: [0, 1], step: 0.3}", "steps of 0.3 from 0 miss 1"),
        (", num: 3", "", "grid.gamma: say how many"),
        ("num: 3", "num: 0", "grid.gamma.num: should be greater than 0"),
        ("steps: 40", "steps: 0", "tasks.toy.steps: should be greater than 0"),
        ("seeds: 2", "seeds: 0", "seeds: give how many"),
        ("seeds: 2", "seeds: [1, 1]", "each once"),
        ("  adafm:", "\tadafm:", "line 10.*spaces, not tabs"),
        (CLEAN, "", "needs the keys `tasks` and `optimizers`"),
        ("num: 3", "num: 1000000000000", "the limit is 5,000,000"),
        ("[0.1, 1]", "{linear: [0, 1], step: 1e-300}", "the limit is 5,000,000"),
        ("seeds: 2", "seeds: 200000", "7,200,000 trials.*optimizers.rsgda"),
        ("example", "x" * 2**20, "at most 1 MiB"),
    ],
    ids=lambda text: text[:24],
)
def test_bad_input_names_the_key_and_the_mend(load, old, new, message):
    with pytest.raises(InputError, match=message):
        load(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("written", "overrides", "length"),
    [
        ("grad_evals: 90", ["steps=7"], (7, None)),
        ("steps: 40", ["grad_evals=90"], (None, 90)),
        ("steps: 40", ["grad_evals=90", "steps=7"], (7, None)),
        ("grad_evals: 90", ["steps=7", "grad_evals=20"], (None, 20)),
        ("grad_evals: 90", ["steps=null"], (None, 90)),
    ],
)
def test_the_last_length_that_is_set_stands(load, written, overrides, length):
    text = CLEAN.replace("steps: 40", written)
    task = load(text, *(f"tasks.toy.{one}" for one in overrides)).study.tasks["toy"]
    assert (task.steps, task.settings.get("grad_evals")) == length


def test_overrides(load):
    text = CLEAN.replace("auc: {", "a.b: &shared {").replace("grid:", "  twin: *shared\ngrid:")
    tasks = load(text, "tasks.*.steps=7", "tasks.a.b.epochs=2").study.tasks
    lengths = {name: (t.settings["steps"], t.settings.get("epochs")) for name, t in tasks.items()}
    assert lengths == {"toy": (7, None), "a.b": (None, 2), "twin": (7, None)}
    for override, message in [
        ("seeds", "KEY=VALUE"),
        ("seeds.x=1", "has no keys"),
        ("tasks.tot.steps=1", "unknown task 'tot'"),
    ]:
        with pytest.raises(InputError, match=message):
            load(CLEAN, override)


def test_an_override_that_would_change_nothing_is_refused():
    with pytest.raises(InputError, match="every optimizer has its own gamma"):
        load_study("paper-auc", ["grid.gamma=0.1"])
    assert sum(load_study("paper-auc", ["optimizers.*.gamma=0.1"]).study.sizes().values()) == 4392


def test_a_tasks_numbers_as_people_type_them(load):
    text = "tasks: [auc]\noptimizers: [adafm]"
    keys = ["tasks.auc.steps=1e4", "tasks.auc.imratio=1/10", "tasks.auc.rate_cuts=0.5"]
    settings = load(text, *keys).study.tasks["auc"].settings
    assert (settings["steps"], settings["imratio"], settings["rate_cuts"]) == (10_000, 0.1, [0.5])


def test_only_keeps_the_named_tasks_and_optimizers(load):
    assert list(load(CLEAN, only=["rsgda"]).study.sizes()) == [("toy", "rsgda"), ("auc", "rsgda")]
    assert list(load(CLEAN, only=["rsgda", "auc"]).study.sizes()) == [("auc", "rsgda")]


def test_a_path_starts_at_the_file_or_at_the_shell(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    text = CLEAN.replace("imratio: 0.1", "path: images")
    assert load(text).recipes["auc"].paths["path"] == tmp_path / "images"
    assert load(text, "tasks.auc.path=x").recipes["auc"].paths["path"] == tmp_path.parent / "x"


@pytest.mark.parametrize(
    ("override", "kept"),
    [
        ("name=other", 72),
        ("tasks.toy.eval_every=3", 72),
        ("tasks.toy.noise=0", 72),
        ("resources.pack_size=2", 72),
        ("grid.gamma={log: [1e-7, 1e5], num: 13}", 72),
        ("seeds=[1, 5]", 36),
        ("tasks.toy.steps=41", 36),
        ("tasks.auc.data_seed=1", 36),
        ("optimizers.adafm.delta=0.002", 48),
        ("optimizers.adafm.use=tiada", 48),
    ],
)
def test_identity(load, override, kept):
    assert len(ids(load(CLEAN)) & ids(load(CLEAN, override))) == kept


@given(st.integers(1, 60), st.sampled_from([0.005, 0.0002, 0.1, 0.05]), st.integers(2, 5))
def test_a_value_is_the_same_on_any_linear_axis_that_holds_it(count, step, finer):
    def values(size):
        return axis({"linear": [0, count * step], "step": size}, float, 1.0, "").values()

    assert values(step) == [float(f"{index * step:.10f}") for index in range(count + 1)]
    assert values(step / finer)[::finer] == values(step)


@given(st.integers(-8, 0), st.integers(1, 4), st.integers(1, 7))
def test_a_value_is_the_same_on_any_log_axis_that_holds_it(low, high, each):
    def values(low, high):
        keys = {"log": [f"1e{low}", f"1e{high}"], "num": (high - low) * each + 1}
        return axis(keys, float, 1.0, "").values()

    assert values(low - 2, high + 1)[2 * each : -each] == values(low, high)
    assert 1.0 in values(low, high)


@given(st.integers(1, 100), st.integers(1, 40))
@pytest.mark.slow
def test_packs_hold_each_trial_once_and_never_mix(size, workers):
    grid = {"gamma": {"log": [1e-4, 1], "num": 9}, "lambda": {"log": [1e-4, 1], "num": 9}}
    grid["order"] = ["simultaneous", "alternating"]
    keys = {"seeds": 2, "tasks": ["quadratic"], "grid": grid, "optimizers": ["adafm", "tiada"]}
    trials = list(load_study(keys).study.trials())
    sizes = {("quadratic", name): size for name in keys["optimizers"]}
    packs = form_packs(packable_groups(trials), sizes, workers)

    assert sorted(t.trial_id for pack in packs for t in pack) == sorted(t.trial_id for t in trials)
    for pack in packs:
        assert len(pack) <= size
        assert len({(t.optimizer, t.seed, t.params["order"]) for t in pack}) == 1
    # Every optimizer begins, with the corners of its window, before any goes on.
    assert {(pack[0].optimizer, pack[0].seed) for pack in packs[:8]} == {
        (optimizer, seed) for optimizer in ("adafm", "tiada") for seed in (0, 1)
    }
    if 4 <= len(packs[0]) < 81:
        corners = {(t.params["gamma"], t.params["lambda"]) for t in packs[0][:4]}
        assert corners == {(1e-4, 1e-4), (1e-4, 1), (1, 1e-4), (1, 1)}


def test_the_presets_have_the_papers_grids():
    sizes = {name: sum(load_study(name).study.sizes().values()) for name in presets()}
    assert sizes == {
        "quickstart": 4 * 4 * 49 * 3,
        "adafm-claim": 6 * 11 * 17**2 * 5,
        "adafm-claim-baselines": (2 * 8 * 17**2 + 5 * 97 + 2 * 95) * 5,
        "adafm-claim-linear": 3 * 21**2 * 5,
        "adafm-claim-delta": 3 * 5 * 13**2 * 5,
        "adafm-tolerance": (15 + 5) * (2 * (13 * 15 + 3) + 12 * 20 + 7) * 5,
        "adafm-tolerance-repeat": 9 * (4 * (4 * 15 + 2) + 4 * 20 + 1) * 10,
        "paper-test-functions": 3 * (5 + 3 + 4 * 3),
        "paper-auc": 6 * 2 * (5 * 5 + 19**3),
        "paper-wgan-grid": 2 * (2 * 21**2 + 51**2 - 3**2),
        "paper-wgan": 2 * (2 * 21**2 + 3 + 2 * 5 * 51**2),
    }
    quickstart = load_study("quickstart").study
    assert quickstart.optimizers["adafm"].defaults in quickstart.cells("gan", "adafm")
