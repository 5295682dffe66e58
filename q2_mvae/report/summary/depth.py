"""Whether depth goes with the map, and what that may mean."""

import numpy as np
import pandas as pd
from scipy import stats

from q2_mvae.core.analysis.association import chance_variance
from q2_mvae.core.analysis.recovery import correlation
from q2_mvae.core.data.scaling import MAX_PERCENT_TOTAL, NOTICES, Depth
from q2_mvae.core.wording import percent
from q2_mvae.report.page import Finding, Section, figure, numbers

from .study import Study

_LEVEL = 0.01
_LEAST_SHARE = 0.05  # of the map. In a large study, far less than this is significant.
_LEAST_CORRELATION = 0.3  # of one axis, for the same reason
_EVEN = 1.1  # the deepest sample over the shallowest, in a table that was rarefied


class DepthCheck:
    def __init__(self, study: Study) -> None:
        self._study, model, reads = study, study.model, study.coordinates.get("reads")
        self._depth = study.account.depth
        if self._depth is Depth.INFERRED and not model.method.models_reads:
            self._depth = Depth.UNKNOWN
        varies = reads is not None and reads.max() > _EVEN * reads.min()
        self._is_testable = varies and self._depth is not Depth.UNKNOWN and study.points.any()
        self.strongest = 0
        if not self._is_testable:
            return
        ranks, by_axis = stats.rankdata(reads), stats.rankdata(study.points, axis=0).T
        rho = np.array([correlation(axis, ranks) for axis in by_axis])
        self._rho, self.strongest = pd.Series(rho, model.axis_names), int(abs(rho).argmax())
        # By chance each ρ² over its variance is χ². The axes are uncorrelated, so their sum is too.
        chance = np.array([chance_variance(axis, ranks, study.subjects) for axis in by_axis])
        self._p = float(stats.chi2.sf((rho**2 / chance).sum(), len(rho)))
        significant = stats.norm.isf(_LEVEL / 2 / len(rho)) * np.sqrt(chance)
        self._least = significant.clip(min=_LEAST_CORRELATION)
        squares = [
            correlation(axis, np.log(reads.clip(lower=1e-9))) ** 2 for axis in study.points.T
        ]
        self._share = float(np.average(squares, weights=study.points.var(0) + 1e-300))

    def findings(self) -> list[Finding]:
        if self._depth is Depth.UNKNOWN:
            return [
                Finding(
                    "Depth is unknown, since the table holds proportions or other scaled values."
                )
            ]
        inferred = [Finding(NOTICES[self._depth])] if self._depth is Depth.INFERRED else []
        if self._is_testable:
            return [*inferred, self._test()]
        reads = self._study.coordinates.get("reads")
        if reads is None or reads.max() <= MAX_PERCENT_TOTAL:
            return [Finding("Depth is unknown, since the coordinates record no reads.")]
        return inferred + [Finding("The samples do not differ in depth.")] * bool(
            reads.max() <= _EVEN * reads.min()
        )

    def _test(self) -> Finding:
        involved = self._rho[self._rho.abs() > self._least]
        p = "p < 0.001" if self._p < 0.001 else f"p = {self._p:.2g}"
        size = f"It accounts for {percent(self._share)} of the map, over all axes ({p})."
        if involved.empty and self._p > _LEVEL:
            return Finding("Depth does not clearly track the map.", size)
        if involved.empty and self._share < _LEAST_SHARE:
            return Finding("Depth tracks the map only slightly.", size)
        listed = ", ".join(f"{axis} (ρ = {value:.2f})" for axis, value in involved.items())
        meaning = (
            "The fit undoes what fewer reads alone would do, so these samples probably differ in "
            "something that goes with depth: blanks, low biomass, or a sequencing run."
            if len(self._study.model.depth_effect.knots) > 1
            else "This model does not correct for depth, so that may be an artefact. It can also "
            "mean blanks, low biomass, or a sequencing run."
        )
        return Finding(f"Depth tracks {listed or 'the map'}.", f"{size} {meaning}", True)

    def sections(self) -> list[Section]:
        if not self._is_testable:
            return []
        bars = {"type": "bar", "x": list(self._rho.index), "y": numbers(self._rho)}
        plot = figure(
            "depth-by-axis", [bars], "", "Correlation with reads (ρ)", yaxis={"range": [-1, 1]}
        )
        return [
            Section(
                "Each axis against depth",
                "ρ is Spearman's correlation: 0 for none, and 1 or −1 if the axis puts the samples "
                "in order of depth.",
                figures=[plot],
                widget="depth",
                downloads={
                    "depth.tsv": self._rho.rename_axis("axis").reset_index(name="spearman_rho")
                },
            )
        ]
