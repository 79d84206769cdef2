"""The clustering estimator, as scikit-learn expects it."""

from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import NotFittedError

from cytosift.clustering.clusterer import Clusterer
from cytosift.errors import ModelError


class NotFitted(ModelError, NotFittedError):  # type: ignore[misc]
    """A `ModelError` that scikit-learn recognises."""


class Floptics(Clusterer, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Find populations without labels, by ordering grid bins with OPTICS.

    The default method has nothing to tune, takes time in proportion to the events, and gives the
    same clusters whatever the order of the rows or the number of threads.

    Parameters
    ----------
    n_clusters
        Return exactly this many clusters. By default the data decide. The paper method may find
        fewer, and warns.
    method
        "default", or "paper" for the method of Sriphum, Wills and Green (2020).
    bins, min_pts
        Of the paper method: equal steps per marker, and the bins that make a bin a core bin.
    eps
        Of the paper method: the height, in bins, at which the reachability plot is cut. By
        default it is chosen from the plot.
    weighted
        Of the paper method: let `min_pts` count events instead of bins.
    markers
        Those to cluster on; by default all that the samples share, except time.
    transform
        "none", or an arcsinh cofactor. By default FCS files get their instrument's cofactor, and
        arrays and tables are taken as they are.
    within
        Cluster only the events of this population, and label the others -1.
    align
        Correct the drift between a cohort's samples, where there is evidence of it. The paper
        method never does.
    n_jobs
        Threads; by default every core.
    random_state
        Seeds the choice of the events that lay out the grid.

    Attributes
    ----------
    labels_ : ndarray of shape (events,)
        Each event's cluster; 0 is the largest, and the paper method gives noise -1. Fitting a
        cohort keeps none: call `predict` or `assign` on each sample.
    n_clusters_ : int
    populations_ : list of str
        What each label is called. After `with_names`, clusters of one name have one label.
    feature_names_in_ : ndarray of str
        The columns that `fit` saw, if they had names.
    ordering_, reachability_, core_distances_, predecessor_ : ndarray of shape (bins,)
        As in scikit-learn's OPTICS, but of bins. The plot is `reachability_[ordering_]`.
    bin_counts_, bin_labels_ : ndarray of shape (bins,)
    bin_centers_ : ndarray of shape (bins, markers)
        In prepared values, after aligning.
    eps_ : float or None
        Where the paper method cut the plot.
    preparation_ : Preparation
        The markers and their transform.

    Examples
    --------
    >>> cohort = [cs.datasets.cytokine_tube(d, "SEB", events=2_000).sample for d in (1, 2)]
    >>> model = cs.Floptics(within="CD3").fit(cohort)
    >>> model.describe()["phenotype"][0]
    '...CD4+...'
    >>> named = model.with_names({0: "CD4 T cells"})
    >>> named.assign(cohort[0]).counts["population"][0]
    'CD4 T cells'
    >>> named.save("clusters.cytosift")
    >>> labels = cs.load("clusters.cytosift").predict(cohort[1])
    >>> labels = cs.Floptics(**model.get_params()).fit_predict(cohort[0])
    """

    _not_fitted = NotFitted

    @property
    def transform(self) -> str | float | None:
        """A setting, in `get_params()`: scikit-learn takes whatever has it for a transformer."""
        raise AttributeError("Floptics transforms nothing. The setting is in get_params().")

    @transform.setter
    def transform(self, value: str | float | None) -> None:
        self.__dict__["transform"] = value
