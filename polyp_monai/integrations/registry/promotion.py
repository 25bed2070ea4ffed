"""Moving an alias, if the candidate is no worse than its holder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import mlflow

from polyp_monai.errors import PolypError
from polyp_monai.evaluation.gate import NO_WORSE, Check, Margins, judge, measure
from polyp_monai.evaluation.outcomes import summarize
from polyp_monai.evaluation.unseen import list_sets
from polyp_monai.inference.segmenter import Segmenter

_STORED_NAMES = {"dice": "dice", "sensitivity": "sensitivity", "false_alarm_rate": "false_alarms"}


@dataclass
class Promotion:
    """What happened to the alias. `checks` is empty without a gate, and without a holder to compare with."""

    holder: str | None
    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def moved(self) -> bool:
        return all(check.verdict == NO_WORSE for check in self.checks)


def promote(
    name: str, version: str, alias: str, gate: Sequence[Path] = (), margins: Margins | None = None
) -> Promotion:
    """Point `alias` at `version`. With `gate`, only if that data shows it to be no worse, within the `margins`."""
    client = mlflow.MlflowClient()
    candidate = client.get_model_version(name, version)
    promotion = Promotion(_holder(client, name, alias))
    if gate:
        figures = _compare(promotion, name, version, gate, margins or Margins())
        if _holder(client, name, alias) != promotion.holder:
            raise PolypError(f"Someone else moved {name}@{alias} during the comparison. Run it again.")
        prefix = f"gate.{alias}."
        for key in candidate.tags:
            if key.startswith(prefix):
                client.delete_model_version_tag(name, version, key)  # of an earlier comparison
        for key, value in {**figures, "holder_version": promotion.holder}.items():
            client.set_model_version_tag(name, version, prefix + key, str(value))
        if candidate.run_id:
            for key, value in figures.items():
                client.log_metric(candidate.run_id, f"gate_{key}", value)
    if promotion.moved:
        client.set_registered_model_alias(name, alias, version)
    return promotion


def _holder(client: mlflow.MlflowClient, name: str, alias: str) -> str | None:
    version = client.get_registered_model(name).aliases.get(alias)
    return str(version) if version else None


def _compare(promotion: Promotion, name: str, version: str, gate: Sequence[Path], margins: Margins) -> dict[str, float]:
    """Fill in the promotion's checks, and give the figures to store."""
    listing = list_sets(gate)
    versions = [version, promotion.holder] if promotion.holder else [version]
    segmenters = [Segmenter.load(f"models:/{name}/{one}", throughput=True) for one in versions]
    outcomes, promotion.notes = measure(segmenters, listing)
    if promotion.holder:
        promotion.checks = judge(outcomes[1], outcomes[0], margins)
    else:
        promotion.notes.append("The alias had no holder to compare with")

    figures = {"promoted": float(promotion.moved)}
    for role, own in zip(("candidate", "holder"), map(summarize, outcomes), strict=False):
        figures |= {f"{role}_{stored}": own[key] for key, stored in _STORED_NAMES.items() if own[key] is not None}
    for check in promotion.checks:
        low, high = check.paired.interval
        parts = {"difference": check.paired.difference, "low": low, "high": high, "margin": check.margin}
        figures |= {f"{_STORED_NAMES[check.figure]}_{part}": value for part, value in parts.items()}
    return figures
