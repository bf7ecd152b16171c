"""The manifest of a tabular model. Its field names are the stored format."""

from pydantic import BaseModel

from tidecast.bundle.manifest import BaseManifest


class TabularScore(BaseModel):
    """Out-of-fold scores. The baseline predicts the mean target of each fold's training rows."""

    outcomes: int  # The number of labeled test rows.
    point_skill: bool  # Whether `point_p` is below `level`.
    pearson: float
    pearson_p: float  # One-sided: the covariance of prediction and target is positive.
    rmse_ratio: float  # Relative to the baseline's RMSE.
    point_p: float  # One-sided Diebold-Mariano test of the squared error against the baseline's.
    level: float  # The significance level, divided by the number of recipes tried under the name.
    fold_pearsons: list[float]
    member_pearsons: list[float]


class TabularManifest(BaseManifest):
    """A prediction is `mean + deviation * (member outputs @ weights)`."""

    window: int  # The number of consecutive rows that one prediction reads.
    weights: list[float]  # One for each member. They include the shrinkage, so their sum need not be 1.
    mean: float  # Of the target.
    deviation: float  # The target's standard deviation.
    score: TabularScore

    def get_verdicts(self) -> list[dict[str, float | bool]]:
        scores = self.score.model_dump(include={"point_skill", "pearson", "rmse_ratio"})
        return [{"horizon": self.spec.horizons[0], **scores}]

    def describe_verdict(self) -> list[str]:
        """Return the headline and its evidence."""
        score = self.score
        claim = "predicts" if score.point_skill else "is not shown to predict"
        headline = f"The model {claim} {self.spec.target} better than the training mean does."
        evidence = (
            f"On {score.outcomes:,} out-of-fold rows its Pearson correlation is {score.pearson:.4f}, and its RMSE is "
            f"{score.rmse_ratio:.4f} of the training mean's (p = {score.point_p:.2g}; skill requires p < "
            f"{score.level:.2g})."
        )
        return [headline, " ".join([evidence, *(check.detail for check in self.failed_checks)])]
