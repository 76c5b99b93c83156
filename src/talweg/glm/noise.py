"""The sums from which the noise in a gradient is estimated."""

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.quadratic.hessians import own_curvature


def noise_sums(block: Block, total_count: float | None) -> np.ndarray:
    """Σ s × curvature, and with each row's share of the variance of a mean: Σ slope², Σ curvature and Σ 1."""
    live, workspace = block.weight[:, None] > 0, block.workspace
    share = block.weight / total_count if total_count else block.weight**2
    curvature, slopes = (np.where(live, each, 0.0) for each in (own_curvature(workspace.curvature), workspace.slopes))
    return np.array(
        [(block.weight @ curvature).sum(), (share @ slopes**2).sum(), (share @ curvature).sum(), share.sum()]
    )
