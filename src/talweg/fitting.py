"""`talweg.fit`: from a table to a model, and to a report on it."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from talweg.glm.fit import warn_unless_converged
from talweg.glm.settings import Settings
from talweg.io.options import ReadOptions
from talweg.maths.losses.base import Loss
from talweg.maths.methods.rule import Method
from talweg.options import (
    ColumnOptions,
    FitOptions,
    ModelOptions,
    Names,
    ShapeOptions,
    SolverOptions,
    ValidationOptions,
    split_loss_parameters,
)
from talweg.reports.document import check_destination
from talweg.tabular.fit.fitting import fit_prepared
from talweg.tabular.fit.preparing import PreparedTable, with_prepared_table
from talweg.tabular.fit.standard_errors import check_errors_option
from talweg.tabular.model.table_model import TableModel
from talweg.wording import notes


def fit(
    data: Any,
    target: str | None = ColumnOptions.target,
    *,
    model: str = ShapeOptions.model,
    pairs: int | str = ShapeOptions.pairs,
    increasing: Names = ShapeOptions.increasing,
    decreasing: Names = ShapeOptions.decreasing,
    linear: Names = ShapeOptions.linear,
    loss: str | Loss | None = ModelOptions.loss,
    power: float | None = None,
    quantile: float | None = None,
    delta: float | None = None,
    theta: float | None = None,
    alpha: float | str = ModelOptions.alpha,
    l1_ratio: float = ModelOptions.l1_ratio,
    class_weight: str | Mapping[Any, float] | None = ModelOptions.class_weight,
    optimizer: str | Method = SolverOptions.optimizer,
    tol: float | None = SolverOptions.tol,
    max_epochs: int | None = SolverOptions.max_epochs,
    seed: int = SolverOptions.seed,
    memory: str | int | None = SolverOptions.memory,
    cluster: Any = SolverOptions.cluster,
    n_jobs: int | None = SolverOptions.n_jobs,
    holdout: float | None = ValidationOptions.holdout,
    split_by: str | None = ValidationOptions.split_by,
    holdout_from: Any = ValidationOptions.holdout_from,
    holdout_value: Any = ValidationOptions.holdout_value,
    threshold: float | None = ValidationOptions.threshold,
    errors: str | None = ValidationOptions.errors,
    report: str | os.PathLike[str] | None = ValidationOptions.report,
    weight: str | None = ColumnOptions.weight,
    weight_kind: str | None = ValidationOptions.weight_kind,
    exposure: str | None = ColumnOptions.exposure,
    offset: str | None = ColumnOptions.offset,
    ignore: Names = ColumnOptions.ignore,
    categorical: Names = ColumnOptions.categorical,
    text: Names = ColumnOptions.text,
    log: Names = ColumnOptions.log,
    bins: Names | Mapping[str, int | Iterable[float]] = ColumnOptions.bins,
    interact: str | Iterable[str | tuple[str, str]] = ColumnOptions.interact,
    reference: Mapping[str, Any] | None = ColumnOptions.reference,
    date_format: str | None = ColumnOptions.date_format,
    max_categories: int = ColumnOptions.max_categories,
    hash_bits: int = ColumnOptions.hash_bits,
    **reader: Any,
) -> TableModel:
    """Fit a model that predicts the column `target` from the other columns of a table.

    The options are those of the command `talweg fit`. Numbers are standardised, so their units never matter.

    Parameters
    ----------
    data : path, pattern, list of them, dict of columns, or a pandas, Polars, Arrow or Dask table
        Files are CSV, TSV, JSON Lines, Parquet or Excel, or else LIBSVM or Vowpal Wabbit text.
    target : str, optional
        The column to predict. LIBSVM and Vowpal Wabbit text need none.
    model : {"linear", "additive"}
        An additive model has a curve for each number, shrunken effects for each category, and the pairs of columns that
        matter. It chooses its own penalties, so it takes no `alpha`, `l1_ratio`, `optimizer` or `reference`.
    pairs : int or "auto"
        The most pairs that an additive model may find, besides those in `interact`.
    increasing, decreasing : str or list of str
        The columns of numbers in which an additive model's prediction never falls, and those in which it never rises.
        This holds for all values of the other columns, and beyond the data.
    linear : str or list of str
        The columns of numbers that stay straight lines in an additive model.
    loss : str or Loss, optional
        A built-in loss's name, or a loss object. The default is logistic for labels or two values, else squared.
    power, quantile, delta, theta : float, optional
        The parameter of the loss named "tweedie", "quantile", "huber" or "negative_binomial". `delta` is in standard
        deviations of the targets that are not far out.
    alpha : float, "auto" or "1se"
        The strength of the penalty, or 0 for none. "auto" takes the value with the lowest loss on held-out rows,
        and "1se" the strongest whose loss is within one standard error of that.
    l1_ratio : float
        The penalty's share of L1, from 0 to 1.
    class_weight : "balanced" or dict, optional
        A factor on the weights of each label's rows.
    optimizer : str or Method
        "auto", a method's name, or a method from `talweg.optim`.
    tol : float, optional
        The relative duality gap to prove. The default is 1e-6, or 1e-4 for a non-smooth loss.
    max_epochs : int, optional
        The most epochs to run.
    seed : int
        The seed for sampling, shuffling and holding rows out.
    memory : str or int, optional
        The size, such as "512MB" or a number of bytes, past which rows are kept on disk. The default is half of all.
    cluster : str or distributed.Client, optional
        A Dask cluster whose workers read the files: a client, a scheduler's address, or "local".
    n_jobs : int, optional
        The most threads to use. -1 is one for each core, and -2 is one fewer.
    holdout : float, optional
        The share of the rows to set aside and test on.
    split_by : str, optional
        A column, such as a customer or a date, that is no feature. Its rows of one value stay on one side of the
        holdout and of every fold, and `holdout` is then a share of its values.
    holdout_from : number, date or str, optional
        In place of `holdout`, set aside the rows in which `split_by` has this value or a later one.
    holdout_value : value or list of values, optional
        In place of `holdout`, set aside the rows in which `split_by` has one of these.
    threshold : float, optional
        Of two classes, the second is predicted where its probability is above this. By default the likelier one is.
        The model keeps it, and the coefficients do not depend on it.
    errors : {"model", "robust", "none"}, optional
        The kind of standard errors. By default they are model-based, if they are cheap or `alpha` is 0.
    report : path, optional
        Where to write an HTML page that says whether to trust the model.
    weight : str, optional
        The column that says how much each row counts.
    weight_kind : {"counts", "precision", "survey"}, optional
        Whether a row of weight w stands for w identical rows, is the mean of w rows, or was sampled as one in w. It
        decides the standard errors, which by default are those of "precision", and how rows are held out.
    exposure : str, optional
        The column that each row's mean is in proportion to, under a loss with a log link.
    offset : str, optional
        The column that holds a known part of each row's score.
    ignore, categorical, text, log : str or list of str
        The columns to leave out, to read as categories, to read as words, and to replace by their logarithms.
    bins : str, list of str or dict
        The columns to cut at their quantiles, as "name", "name:count" or a dict of counts. A dict may give a list of
        edges in place of a count, and each edge is then the highest value of its bin.
    interact : str, or list of str or of pairs
        The pairs of columns or namespaces whose joint effect is added, as "a:b" or ("a", "b").
    reference : dict, optional
        For each column named, the category to measure the others against.
    date_format : str, optional
        The layout of dates, such as "%d/%m/%Y", where the cells do not show it.
    max_categories : int
        A column with more categories than this is hashed.
    hash_bits : int
        Hashed features have 2**hash_bits places.
    **reader
        How to read files: `format`, `header`, `names`, `sep`, `quote`, `decimal`, `skip`, `na`, `encoding` and
        `sheet`. The parameter of any other named loss is given here too.

    Returns
    -------
    TableModel
        The model, which predicts, evaluates, summarises and saves itself.

    Raises
    ------
    InputError
        For data or options that cannot be used.

    Warns
    -----
    ConvergenceWarning
        If the fit stops before it is proved to be within `tol` of the optimum.

    Notes
    -----
    Units. Rescaling a column, the target, the exposure or the weights changes no prediction. The exceptions are the
    target of "negative_binomial" or of your own loss, weights that are counts, the values of sparse text, and a `log`
    column with zeros, which becomes log(1 + x). Under "squared", "huber" and "quantile" the target is standardised, and
    `objective` and `gap` are in those units. Under a log link the penalty is multiplied by the loss's curvature at the
    mean target, and the summary gives that factor.

    Outliers. Under "huber" and "quantile", a target more than 7.5 median distances from the median is still fitted, but
    does not count in the scale of the target or the columns. If such targets are common, Huber's default `delta` is
    lowered and the penalty may be weakened, so that a feature can explain them.

    Proportions. "logistic" on a target of fractions from 0 to 1 is a binomial fit, if there are weights or the values
    do not look like a few classes. To have classes all the same, name the target in `categorical`.

    Exposure. Under "poisson", "gamma" and "tweedie", target/exposure is fitted with the weight exposure. Under
    "negative_binomial", and under "poisson" with weights that are counts, its logarithm is an offset.

    Features. Categories are one-hot and unscaled, and at alpha 0 the commonest is the reference. `7` and `7.0`, `True`
    and `TRUE`, and the two Unicode forms of `é` are each one category. A missing number gets the column's mean and an
    indicator. A word is a run of letters and digits, in lower case. Each column is hashed separately, and only the
    places that training fills become features. "age:age" in `interact` is a square. `max_categories` may be up to
    1,000,000, and a column may have up to 1,000 bins. A spreadsheet's day numbers are read as numbers, and so is
    20240131 unless `date_format` matches it.

    Typed columns. A frame's categorical column is categories, a duration is seconds, a pandas period is its start, and
    a time of day is a category. A column of lists or structs must be ignored. In a folder, the names that Spark passes
    over, such as _SUCCESS, are passed over, and a partition's value is read as a CSV cell is.

    Holding out. A random holdout draws one row from each stretch of 1/holdout rows, so on a cluster the draw differs.
    Up to five values of `split_by` are themselves the folds, and more are dealt into five by `seed`, with no regard to
    time. Where the weights are counts, a row's copies may fall on both sides. A held-out row of a class that training
    lacks is a miss in `accuracy`, and has no part in the other measures.

    Additive models. A curve has up to 255 knots, and a value that many rows share has an effect of its own, so a curve
    may be jagged. The certified objective takes each training number at its nearest knot, whereas a prediction
    interpolates. A date's trend is straight. By default up to 24 pairs are found. A pair with a monotone column holds
    part of that column's own effect, which then has no band or p-value. Under a hinge loss the terms and penalties are
    those of a logistic fit, and there are no bands. Past 600,000 rows, the terms are chosen on a sample.
    """
    other_parameters, reader = split_loss_parameters(reader)
    options = FitOptions(
        model=ModelOptions(
            loss=loss,
            loss_parameters={"power": power, "quantile": quantile, "delta": delta, "theta": theta, **other_parameters},
            alpha=alpha,
            l1_ratio=l1_ratio,
            class_weight=class_weight,
        ),
        solver=SolverOptions(
            optimizer=optimizer,
            tol=tol,
            max_epochs=max_epochs,
            seed=seed,
            memory=memory,
            cluster=cluster,
            n_jobs=n_jobs,
        ),
        columns=ColumnOptions(
            target=target,
            weight=weight,
            exposure=exposure,
            offset=offset,
            ignore=ignore,
            categorical=categorical,
            text=text,
            log=log,
            bins=bins,
            interact=interact,
            reference=reference,
            date_format=date_format,
            max_categories=max_categories,
            hash_bits=hash_bits,
        ),
        validation=ValidationOptions(
            report=report,
            holdout=holdout,
            split_by=split_by,
            holdout_from=holdout_from,
            holdout_value=holdout_value,
            errors=errors,
            weight_kind=weight_kind,
            threshold=threshold,
        ),
        reader=ReadOptions.given(**reader),
        shapes=ShapeOptions(model=model, pairs=pairs, increasing=increasing, decreasing=decreasing, linear=linear),
    )
    fitted, _ = fit_and_report(data, options)
    warn_unless_converged(fitted.result, Settings(tol=tol))
    return fitted


def fit_and_report(data: Any, options: FitOptions) -> tuple[TableModel, bool]:
    """Fit a model, and write any report that was asked for. A report that fails does not cost the model.

    Parameters
    ----------
    data
        As for `fit`.
    options : FitOptions

    Returns
    -------
    model : TableModel
    reported : bool
        False if a report was asked for and could not be written.
    """
    errors, report = options.validation.errors, options.validation.report
    check_errors_option(options)
    if report is not None:
        check_destination(report)

    def work(prepared: PreparedTable) -> tuple[TableModel, bool]:
        model, refit = fit_prepared(prepared, errors, at_any_cost=report is not None)
        if report is None:
            return model, True
        from talweg.reports.evidence import Evidence  # a fit without a report need not wait for these
        from talweg.reports.fit import fit_report

        try:
            if model.result.status == "interrupted":
                raise KeyboardInterrupt
            fit_report(Evidence(prepared, model, refit)).write(report)
        except (KeyboardInterrupt, OSError) as error:
            notes.warning("the report was not written: %s", str(error) or "interrupted")
            return model, False
        notes.info("wrote the report to %s", report)
        return model, True

    return with_prepared_table(work, data, options)
