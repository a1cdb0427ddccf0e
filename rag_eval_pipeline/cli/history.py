"""rag-eval history"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.summary import show_table
from rag_eval_pipeline.commands.history import CommitRecord, eval_runs, read_history, uneven_counts
from rag_eval_pipeline.commands.table_export import export_table, is_table
from rag_eval_pipeline.errors import ConfigError, StoreError, counted, suggest
from rag_eval_pipeline.reports.wording import metric_figure, one_line, short_commit
from rag_eval_pipeline.store.ledger import Ledger

_COMMITS_SHOWN = 30
_WIDTH_OF_TEXT, _WIDTH_OF_A_METRIC = 66, 13


@click.command()
@shared.config_option
@shared.suite_option
@click.option("--branch", metavar="REF", help="Follow this branch. Default: what is checked out.")
@click.option("--all", "everything", is_flag=True, help="Every evaluated commit, by time.")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the last N commits.")
@click.option("--metric", multiple=True, help="Only this metric; can be repeated.")
@click.option(
    "--export",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the eval_runs table to this .csv or .parquet file.",
)
@shared.output_option
def history(
    config: str | None,
    branch: str | None,
    everything: bool,
    last: int | None,
    metric: tuple[str, ...],
    export: Path | None,
    output: Path | None,
    **flags: Any,
) -> None:
    """Show each metric by commit, oldest first, or export it as a table."""
    if branch and everything:
        raise click.UsageError("Give --branch or --all, not both.")
    if output and not export and is_table(output):
        export, output = output, None
    with shared.open_evaluation(config, **flags) as evaluation:
        if not (branch or everything) and evaluation.work_tree.sha:
            branch = "HEAD"
        suites = {name: read_history(evaluation, name, branch, last) for name in evaluation.suites}
        if metric:
            _keep_metrics([one for records in suites.values() for one in records], metric)
        for name, records in suites.items():
            gated = [gate.metric.name for gate in evaluation.suites[name].plan.gates if gate.metric]
            show_history(name, records, last or _COMMITS_SHOWN, () if metric else gated)
            evaluated = len(Ledger(evaluation.open_store(), name).standings())
            if (elsewhere := evaluated - sum(not one.monitoring for one in records)) and len(
                records
            ) != last:
                shared.say(f"Evaluated commits off this branch: {elsewhere:,}. --all lists them.")
    if export:
        rows = [row for name, records in suites.items() for row in eval_runs(name, records)]
        if not rows:
            raise StoreError("There is no evaluated commit to export.", "Evaluate one first.")
        export_table(rows, export)
        shared.say(f"{export} ({counted(len(rows), 'row')})", "Wrote")
    listed = {
        name: {"commits": records, "uneven_counts": uneven_counts(records)}
        for name, records in suites.items()
    }
    shared.emit_json({"format": 1, "branch": branch, "suites": listed}, output)


def show_history(
    suite: str,
    records: Sequence[CommitRecord],
    most: int = _COMMITS_SHOWN,
    leading: Sequence[str] = (),
) -> None:
    """The `leading` metrics get their columns first."""
    if not records:
        advice = "Runs with uncommitted changes or --limit are not listed."
        shared.say(f"has no evaluated commit here. Try: rag-eval run. {advice}", suite, "bold")
        return
    shown = records[-most:]
    part = f"the last {most:,} of " if len(shown) < len(records) else ""
    shared.say(
        f"{part}{counted(len({one.commit for one in records}), 'evaluated commit')}, oldest first",
        suite,
        "bold",
    )
    _show_table(shown, leading)
    for record in shown:
        if record.accepted:
            shared.say(f"{short_commit(record.commit)} was accepted: {one_line(record.reason)}")
    if uneven := uneven_counts(shown):
        counts = (f"{name} on {fewest:,} to {top:,}" for name, (fewest, top) in uneven.items())
        shared.show_warning(
            f"These rows were scored on different numbers of cases ({', '.join(counts)}), so "
            "their means are not like with like. 'rag-eval compare A B' uses the shared cases."
        )


def _show_table(records: Sequence[CommitRecord], leading: Sequence[str]) -> None:

    names = list(dict.fromkeys(name for record in reversed(records) for name in record.metrics))
    names.sort(key=lambda name: name not in leading)
    fitting = max(1, (shared.console().width - _WIDTH_OF_TEXT) // _WIDTH_OF_A_METRIC)
    rows = []
    for record in records:
        found = record.metrics
        began = record.since and ("inherited" if record.inherited else "broke here")
        verdict = ", ".join(filter(None, (record.verdict, began, "accepted" * record.accepted)))
        cases = max((one.scored for one in found.values()), default=0)
        means = [
            metric_figure(name, found[name].mean if name in found else None)
            for name in names[:fitting]
        ]
        night = f"monitored {record.timestamp:%Y-%m-%d %H:%M}"
        subject = night if record.monitoring else one_line(record.subject, 40)
        rows.append([short_commit(record.commit), subject, verdict, f"{cases:,}", *means])
    show_table(["Commit", "Subject", "Verdict", "Scored", *names[:fitting]], rows, text_columns=3)
    if rest := names[fitting:]:
        shared.say(f"No room for {', '.join(rest)}. Pick columns with --metric.")


def _keep_metrics(records: Sequence[CommitRecord], wanted: Sequence[str]) -> None:

    known = {name.casefold(): name for record in records for name in record.metrics}
    for name in wanted:
        if known and name.casefold() not in known:
            raise ConfigError(f"No run has the metric '{name}'.", suggest(name, known.values()))
    names = [known.get(name.casefold(), name) for name in wanted]
    for record in records:
        record.metrics = {name: record.metrics[name] for name in names if name in record.metrics}
