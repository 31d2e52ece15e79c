"""Discriminant analysis."""

from functools import partial

import kernalign as ka
import kernalign.sklearn
import numpy as np
from cases import discriminants, kernel_discriminant
from peers import Array
from sklearn import discriminant_analysis
from sklearn.svm import SVC

from sweep.contest import Contest, Scaled
from sweep.data import Draw


def discriminant(draw: Draw) -> Contest:
    name, who = draw.pick("lda", "qda"), draw.pick("model", "estimator")
    step = draw.pick("fit", "fit", "predict", "predict_proba")
    kind, classes = discriminants.KINDS[name], draw.count(2, 50)
    least = classes if name == "qda" else 1
    n, d = draw.shape(lambda n, d: n > 3 * max(d * least, classes) and n * d * d * least < 1e10)
    x, y = draw.labelled(n, d, classes)
    fits = [partial(discriminants.fitter(kind, each), x, y) for each in (who, *kind.solvers)]
    if step == "fit":
        return Contest(fits[0], fits[1:], n * d * d / 2, n * d, comparable=False)
    ours, theirs = (partial(getattr(fit(), step), x) for fit in fits[:2])
    products = n * d * classes * (d / 2 if name == "qda" else 1)
    written = n * classes * (step == "predict_proba")
    return Contest(ours, [theirs], products, n * d, written, comparable=False)


def default_discriminant(draw: Draw) -> Contest:
    """A fit and its predictions, on tables that may have constant or collinear columns."""
    kind = discriminants.KINDS["lda"]
    x, _, y = draw.table(lambda n, d: n * d * min(n, d) < 2e9, rows=(50, 10**6))

    def classify(who: str) -> Array:
        return discriminants.fitter(kind, who)(x, y).predict(x)

    ours, *rivals = (partial(classify, who) for who in ("estimator", *kind.solvers))
    return Contest(ours, rivals if x.shape[1] < 1000 else rivals[-1:], comparable=False)


def wide_lda(draw: Draw) -> Contest:
    n, d = draw.shape(lambda n, d: d > 3 * n and n * n * d < 1e10, rows=(30, 2000))
    x, y = draw.labelled(n, d, draw.count(2, 10))
    peer = [lambda: discriminants.woodbury(np.asarray(x), y, 0.1)]
    return Contest(lambda: ka.LdaModel.fit(x, y, shrinkage=0.1).coef, peer, n * n * d / 2, n * d)


def leave_one_out(draw: Draw) -> Contest:
    name, shrinkage = draw.pick("lda", "qda"), draw.pick(None, 0.1, "auto")
    n, d = draw.shape(lambda n, d: n > 10 * d and n * d**3 < 3e9, rows=(50, 20_000))
    x, y = draw.labelled(n, d, 3)
    kind, a = discriminants.KINDS[name], np.asarray(x)
    model = kind.model.fit(x, y, shrinkage=shrinkage)
    theirs = getattr(discriminant_analysis, kind.estimator)(solver="eigen", shrinkage=shrinkage)

    def refits(count: int) -> list[Array]:
        others = (np.arange(n) != row for row in range(count))
        return [theirs.fit(a[rows], y[rows]).predict_proba(a[~rows]) for rows in others]

    return Contest(partial(model.loo_proba, x, y), [Scaled(refits, 5, n)], comparable=False)


def kernel_classifier(draw: Draw) -> Contest:
    """An SVC as it comes, or one whose bandwidth and penalty are chosen as ours are."""
    tuned = draw.pick("untuned-peer", "tuned-peer") == "tuned-peer"
    x, _, y = draw.table(lambda n, d: d <= 200, rows=(100, 2000 if tuned else 10_000))
    kinds = (
        kernalign.sklearn.KernelDiscriminantAnalysis,
        kernel_discriminant.tuned_svc if tuned else SVC,
    )
    ours, peer = (partial(kernel_discriminant.accuracy, kind, x, y, x, y) for kind in kinds)
    return Contest(ours, [peer], comparable=False)


JOBS = [discriminant, default_discriminant, wide_lda, leave_one_out, kernel_classifier]
