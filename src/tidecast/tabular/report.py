"""The HTML training report of a tabular model."""

from pathlib import Path

import pandas as pd

from tidecast.reports.plots import plot_ranking
from tidecast.reports.tables import Section, write_table_report
from tidecast.storage.ledger.decisions import Decision
from tidecast.tabular.manifest import TabularManifest


def write_tabular_report(output_path: Path, manifest: TabularManifest, version_number: int, decision: Decision) -> None:
    """Write the verdict, the scores by fold and by member, the members' explanations, and the gate's checks."""
    score = manifest.score
    by_fold = pd.DataFrame({"fold": range(1, len(score.fold_pearsons) + 1), "pearson": score.fold_pearsons})
    member_names = [config.name for config in manifest.spec.members]
    by_member = pd.DataFrame({"member": member_names, "pearson": score.member_pearsons, "weight": manifest.weights})
    sections = [
        Section("By fold", "Each fold's columns are selected, and its members fitted, on earlier rows only.", by_fold),
        Section("By member", "Out of fold. The weights include the shrinkage toward the mean.", by_member),
    ]
    for member_name, explanation in manifest.explanations.items():
        for title, values in explanation.items():
            sections.append(Section(f"{member_name}: {title}", "From the final fit.", image=plot_ranking(values)))
    checks = pd.DataFrame(decision.checks, columns=["name", "passed", "detail"])
    sections.append(Section("Promotion gate", decision.reason, checks))

    headline, evidence = manifest.describe_verdict()
    report_title = f"{manifest.spec.name}, version {version_number} · {manifest.data.bars:,} rows"
    write_table_report(output_path, report_title, headline, [evidence, *manifest.data.notes], sections)
