"""Gathering what the gate decides on: the checks of a challenger, and its figures."""

from collections.abc import Callable
from dataclasses import dataclass

from ..ensemble.gate import INPUTS, SCORE, Check, Figures, IncomparableError, Paired, measure
from ..problem.errors import StackyardError, listed
from ..problem.schema import Schema
from ..problem.table import Table, as_table
from ..settings import Settings
from ..tracking.failures import DamagedArtifactError
from ..tracking.outside_models import OutsideModel
from ..tracking.probes import Probe, trying_elsewhere
from ..tracking.registry import Registry, Version
from .inputs import load_plugins
from .observer import Observer
from .pairing import Contender, on_file, on_record

LOADS = "loads"


@dataclass(frozen=True, eq=False)
class Examination:
    """`on` holds the user's own labelled rows."""

    registry: Registry
    challenger: Version
    champion: Version | None
    on: Table | None
    settings: Settings
    observer: Observer

    def findings(self) -> tuple[list[Check], Figures | None]:
        if not self.challenger.is_ours:
            detail = "Stackyard did not make this version, so it has no evidence to check."
            return [Check(LOADS, False, detail)], None
        load_plugins(self.settings)
        try:
            challenger = self._contender(self.challenger)
        except DamagedArtifactError as error:
            return [Check(LOADS, False, str(error))], None
        named = [each for each in self.settings.plugin if isinstance(each, str)]
        with trying_elsewhere(challenger.folder, named) as fault_elsewhere:
            checks, figures = self.compare(challenger)
            self.observer.stage("Loading the challenger in a new process")
            return [_check_loading(challenger, fault_elsewhere), *checks], figures

    def compare(self, challenger: Contender) -> tuple[list[Check], Figures | None]:
        if self.champion is None:
            return [], None
        self.observer.stage(f"Comparing with version {self.champion.number}")
        champion: Contender | OutsideModel
        try:
            if self.champion.is_ours:
                champion = self._contender(self.champion)
            else:
                champion = OutsideModel.load(self.registry, self.champion)
        except StackyardError as error:
            return [Check(SCORE, False, f"There is no champion to compare with. {error}")], None
        inputs = check_inputs(champion, challenger.schema)
        try:
            return [inputs], measure(self._pair(champion, challenger))
        except IncomparableError as error:
            return [inputs, Check(SCORE, False, str(error))], None

    def _pair(self, champion: Contender | OutsideModel, challenger: Contender) -> Paired:
        plugins = load_plugins(self.settings)
        revision = self.registry.revision_of(self.challenger)
        outline = revision.outline(plugins)
        if self.on is None:
            return on_record(champion, challenger, outline, revision, plugins)
        if outline.labels.weight is not None and not self.settings.weight:
            self.observer.warn("Training weighed its rows. Pass --weight to weigh these too.")
        return on_file(champion, challenger, outline, self.on, self.settings)

    def _contender(self, version: Version) -> Contender:
        return Contender(str(version.run_id), self.registry.folder(version))


def check_inputs(champion: Contender | OutsideModel, schema: Schema) -> Check:
    """Whether requests that the champion answers today would still be answered, in its columns."""
    probe = None
    if isinstance(champion, Contender):
        sent: list[str] | None = [column.name for column in champion.schema.columns]
        answered, probe = _output_columns(champion.schema), Probe.load(champion.folder)
    else:
        sent, answered = champion.input_columns, champion.output_columns
    faults = []
    if sent is not None and (new := sorted({column.name for column in schema.columns} - {*sent})):
        faults.append(f"It needs {listed(new)}, and the champion does not.")
    if lost := sorted({*answered} - {*_output_columns(schema)}):
        faults.append(f"Its answers lack {listed(lost)}, which the champion's have.")
    advice = "Once callers are ready, pass --allow-new-columns."
    if faults:
        return Check(INPUTS, False, " ".join([*faults, advice]))
    if sent is None:
        return Check(INPUTS, True, "Not checked: the champion does not name its inputs.")
    try:
        if probe:
            schema.features(as_table(probe.frame, "a request that suits the champion"))
    except StackyardError as error:
        return Check(INPUTS, False, f"{error} {advice}")
    return Check(INPUTS, True, "It takes the champion's inputs.")


def _output_columns(schema: Schema) -> list[str]:
    return [*filter(None, [schema.id_column]), *schema.targets, *schema.probability_columns]


def _check_loading(challenger: Contender, fault_elsewhere: Callable[[], str | None]) -> Check:
    """`predict` and `serve` run the installed code, and plain MLflow the copy that it carries."""
    try:
        model, probe = challenger.model, Probe.load(challenger.folder)
        fault = probe.mismatch(model.predict) if probe else None
    except StackyardError:
        raise
    except Exception as error:
        fault = f"{type(error).__name__}: {error}"
    if fault:
        return Check(LOADS, False, f"With the libraries installed here: {fault}")
    if fault := fault_elsewhere():
        return Check(LOADS, False, f"In a new process, through MLflow: {fault}")
    if probe is None:
        return Check(LOADS, True, "It loads in a new process. It has no stored predictions.")
    return Check(LOADS, True, "It loads in a new process and reproduces its stored predictions.")
