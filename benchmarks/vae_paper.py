"""Reproduce the multinomial VAE paper, and write its tables in docs/results.

python -m benchmarks.vae_paper DATA
"""

from .common import main
from .mice import cages, likelihood, proportionality, table_1, table_2
from .simulations import dense, hmc, large, sparse

if __name__ == "__main__":
    main(
        __doc__,
        [dense, sparse, hmc, table_1, cages, table_2, likelihood, proportionality, large],
    )
