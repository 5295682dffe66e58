"""Multinomial probabilistic PCA, η ~ N(μ, WWᵀ + σ²I), by MAP and by NUTS. Priors are flat."""

import numpy as np
import torch
from torch.nn.functional import pad

from q2_mvae.core.engine.operators import principal


class MultinomialPPCA:
    def __init__(self, counts, rank):
        self.counts = torch.tensor(counts.toarray(), dtype=torch.float64)
        self.normal = torch.full_like(self.counts[0], counts.shape[1] ** -0.5)
        self.normal[-1] -= 1
        eta = self._reflect(self.counts.log1p())[:, :-1]
        variances, axes = principal(torch.cov(eta.T, correction=0))
        noise = variances[rank:].mean()
        loadings = axes[:, :rank] * (variances[:rank] - noise).sqrt()
        self.start = {"eta": eta, "mean": eta.mean(0), "loadings": loadings, "noise": noise.log()}
        # Rough posterior SDs. In these units, one step size suits every variable.
        unit = (noise / len(eta)).sqrt()
        self.units = {
            "eta": (self.counts.mean() + 1 / noise).rsqrt(),
            "mean": unit,
            "loadings": unit,
            "noise": (2 / eta.numel()) ** 0.5,
        }

    def _reflect(self, rows):
        """Swaps the last axis with the direction of ones, so the other axes are an ILR basis."""
        return torch.addr(
            rows, rows @ self.normal, self.normal, alpha=-2 / self.normal.square().sum()
        )

    def _to_clr(self, rows):
        return self._reflect(pad(rows, (0, 1)))

    def values(self, steps):
        return [self.start[name] + self.units[name] * steps[name] for name in self.start]

    def potential(self, steps):
        eta, mean, loadings, noise = self.values(steps)
        prior = torch.distributions.LowRankMultivariateNormal(
            mean, loadings, noise.exp().expand(len(mean)), validate_args=False
        )
        return -(self.counts * self._to_clr(eta).log_softmax(1)).sum() - prior.log_prob(eta).sum()

    def _origin(self):
        return {name: value.new_zeros(value.shape) for name, value in self.start.items()}

    def pca_loadings(self):
        """The start: probabilistic PCA of the centred log(x + 1)."""
        return self._to_clr(self.start["loadings"].T).T.numpy()

    def map_loadings(self, iterations=100):
        """On sparse tables σ² = 0 is an infinite peak, so the search is cut short."""
        steps = {name: value.requires_grad_() for name, value in self._origin().items()}
        optimiser = torch.optim.LBFGS(
            steps.values(), max_iter=iterations, history_size=5, line_search_fn="strong_wolfe"
        )

        def closure():
            optimiser.zero_grad()
            (loss := self.potential(steps)).backward()
            return loss

        optimiser.step(closure)
        return self._to_clr(self.values(steps)[2].T).T.detach().numpy()

    def draws(self, count=200, warm_up=80):
        """Yield z and the clr loadings, with z centred and whitened as in our fits."""
        from pyro.infer import MCMC, NUTS

        torch.manual_seed(0)
        kernel = NUTS(
            potential_fn=self.potential, adapt_mass_matrix=False, step_size=0.05, max_tree_depth=6
        )
        start = {name: torch.randn_like(value) for name, value in self._origin().items()}
        chain = MCMC(kernel, count, warm_up, initial_params=start, disable_progbar=True)
        chain.run()
        for index in range(count):
            draw = {name: values[index] for name, values in chain.get_samples().items()}
            eta, mean, loadings, noise = self.values(draw)
            covariance = (
                loadings.T @ loadings / noise.exp() + torch.eye(loadings.shape[1])
            ).inverse()
            z = (eta - mean) @ loadings @ covariance / noise.exp()
            z = (z + torch.randn_like(z) @ torch.linalg.cholesky(covariance).T).numpy()
            root = np.linalg.cholesky(np.cov(z.T, bias=True))
            yield (z - z.mean(0)) @ np.linalg.inv(root).T, self._to_clr(loadings.T).T.numpy() @ root
