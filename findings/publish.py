"""Fills docs/findings.md with the tables and figures of the stores in this folder.

    python findings/publish.py [--tables-only]

The sentences of docs/findings.md and the README are not touched: read them against the new tables.
"""

import argparse
from pathlib import Path

import robustness
from robustness.analysis.wording import interval, number
from robustness.report.tables import column

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "findings.md"
VARIED = HERE / "adafm-tolerance"
REPEATED = HERE / "adafm-tolerance-repeat"
FIXED, BASELINES = HERE / "adafm-claim", HERE / "adafm-claim-baselines"
RIVALS = ["rsgda", "tiada", "wgan-adam"]
TASKS = [f"{data}-{kind}" for data in ("digits", "fashion") for kind in ("auc-5", "auc-30", "gan")]
AXES = ["loss_scale", "width", "batch_size"]


def table(first, tasks, rows):
    """`rows` has, for each row's heading, its entries by task."""
    lines = [[first, *tasks], *([head, *(row.get(t, "") for t in tasks)] for head, row in rows)]
    head, *body = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([head, "|---" * (1 + len(tasks)) + "|", *body])


def verdicts(report, name, axis=None):
    """By task: the verdict after Holm's method, and its p. A star marks fresh seeds."""
    found = {}
    for claim in report.claims:
        if claim["id"] == name and claim.get("axis") == axis:
            word = "open" if claim["adjusted"] == "inconclusive" else f"**{claim['adjusted']}**"
            star = "\\*" * any("fresh" in one for one in claim["figures"])
            found[claim["task"]] = f"{word}{star} {number(claim['p_holm'], 2)}"
    return found


def figures(report, name):
    """By task: the figure on which the verdict rests."""
    return {
        claim["task"]: interval(*(claim["figures"][0][key] for key in ("value", "lo", "hi")))
        for claim in report.claims
        if claim["id"] == name
    }


def measured(rows, optimizer, measure):
    """By task, as the report's own tables give it."""
    own = rows[rows["optimizer"] == optimizer]
    entries = (" ".join(one).strip().replace("≥ ", "≥") for one in column(own, measure).entries)
    return dict(zip(own["task"], entries, strict=True))


def error_ratios(report):
    """The 1 − AUC of AdaFM's defaults, over that of the best cell of any optimizer."""
    trials = robustness.load_trials(VARIED).query("optimizer == 'adafm' and sampler != 'confirm'")
    means = trials[(trials["gamma"] == 1) & (trials["lambda"] == 1)].groupby("task")["score"].mean()
    best = report.summary.groupby("task")["best"].max()
    ratios = ((1 - means) / (1 - best)).filter(like="auc")
    return ratios.map("{:.1f}".format).to_dict()


def tolerances(report, axis, optimizers, at_defaults):
    rows = report.tolerance[report.tolerance["axis"] == axis]
    return [
        *((f"`{one}`", measured(rows, one, "widest_tolerance")) for one in optimizers),
        *((f"`{one}`, defaults", measured(rows, one, "default_tolerance")) for one in at_defaults),
    ]


def tables(varied):
    """Those of the study's own report."""
    everyone = list(dict.fromkeys(varied.summary["optimizer"]))
    claims = [
        ("`untuned`", verdicts(varied, "untuned")),
        *((f"`holds`, `{axis}`", verdicts(varied, "holds", axis)) for axis in AXES),
        *((f"`tolerates-more`, `{a}`", verdicts(varied, "tolerates-more", a)) for a in AXES),
        *((f"`beats-{rival}`", verdicts(varied, f"beats-{rival}")) for rival in RIVALS),
    ]
    scores = [
        ("s\\*", measured(varied.summary, "adafm", "s_star")),
        ("quality of the defaults", figures(varied, "untuned")),
        ("their 1 − AUC, over any optimizer's best", error_ratios(varied)),
        *((f"tuned, less `{rival}` tuned", figures(varied, f"beats-{rival}")) for rival in RIVALS),
    ]
    scales = tolerances(varied, AXES[0], everyone, ["adafm", "tiada", "neada", "adam"])
    shapes = [
        (f"`{axis}`: {head}", row)
        for axis in AXES[1:]
        for head, row in tolerances(varied, axis, ["adafm", *RIVALS], [])
    ]
    return {
        "verdicts": table("claim", TASKS, claims),
        "loss_scale": table("decades, of 8", TASKS, scales),
        "width and batch size": table("decades, of 2 and 2.1", TASKS[:3], shapes),
        "scores": table("AdaFM", TASKS, scores),
    }


def repeated():
    """The second test, against the three rivals and against RSGDA alone."""
    report, alone = (robustness.analyze(REPEATED, rivals=one) for one in (RIVALS, "rsgda"))
    rows = [
        *tolerances(report, AXES[0], ["adafm", *RIVALS], []),
        ("`tolerates-more`", verdicts(report, "tolerates-more", AXES[0])),
        ("than RSGDA alone", verdicts(alone, "tolerates-more", AXES[0])),
    ]
    return {"repeat": table("ten new seeds", TASKS[:5], rows)}


def fixed_report(window=None, rivals=RIVALS):
    stores = [FIXED, BASELINES]
    return robustness.analyze(stores, at_grad_evals="equal", window=window, rivals=rivals)


def areas(fixed):
    rows = fixed.summary
    each = [(f"`{one}`", measured(rows, one, "good_area")) for one in rows["optimizer"].unique()]
    each.append(("`wider` than the rivals", verdicts(fixed, "wider")))
    return {"areas": table("decades², of 64", TASKS, each)}


def further_readings():
    """Each takes another analysis."""
    alone = robustness.analyze(VARIED, rivals="rsgda")
    narrow = fixed_report({"lambda": (0.01, 10)}).summary
    papers = fixed_report(rivals=["rsgda", "vradagda"])
    rows = [
        ("`wider` than RSGDA and VRAdaGDA", verdicts(papers, "wider")),
        (
            "`tolerates-more` than RSGDA, first five seeds",
            verdicts(alone, "tolerates-more", AXES[0]),
        ),
        *(
            (f"area of `{one}`, λ in [0.01, 10]", measured(narrow, one, "good_area"))
            for one in ("adafm", "rsgda")
        ),
    ]
    return {"further readings": table("reading", TASKS, rows)}


def filled(text, made):
    for name, rows in made.items():
        before, mark, after = text.partition(f"<!-- table: {name} -->\n\n")
        text = before + mark + rows + after[after.index("\n\n") :]
    return text


def draw(varied):
    images, shown = PAGE.parent / "images", ["adafm", "tiada", "rsgda", "adam"]
    varied.profile("digits-auc-5", "loss_scale", shown, width=8).savefig(
        images / "loss-scale.png", dpi=130
    )
    fixed = robustness.analyze(FIXED, names={one: varied.names.plain(one) for one in shown})
    fixed.heatmap("digits-auc-5", shown, width=8, best_slice=True).savefig(
        images / "heatmap.png", dpi=130
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables-only", action="store_true")
    is_drawn = not parser.parse_args().tables_only
    report = robustness.analyze(VARIED)
    made = tables(report) | repeated() | areas(fixed_report()) | further_readings()
    PAGE.write_text(filled(PAGE.read_text("utf-8"), made), "utf-8")
    if is_drawn:
        draw(report)
