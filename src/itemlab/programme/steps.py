"""The fixed sequence for one test. It writes each step's folder, and hands back only a few small values."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import itemlab
from itemlab.bank.importing.command import read_calibration
from itemlab.core.errors import InputError, InvalidOption, Unavailable, listing
from itemlab.core.findings import Finding
from itemlab.core.manifest import CALIBRATION, MANIFEST, Inputs, digest
from itemlab.core.output import write_folder
from itemlab.core.progress import announce, listening
from itemlab.programme.doubts import Doubt, fit_doubts, key_doubts, link_doubts, total_doubts, undecided
from itemlab.programme.earlier_cohort import EarlierCohort
from itemlab.programme.folders import ITEM_MAP
from itemlab.programme.project import STEPS, PlannedTest
from itemlab.report.folder import Output, write_csv
from itemlab.report.provenance import record
from itemlab.report.result import Result
from itemlab.report.small_groups import too_few_to_report
from itemlab.responses.decisions import amended_map
from itemlab.responses.drafting.exports import platform_of
from itemlab.responses.item_map_reading import read_item_map
from itemlab.responses.options import ReadingOptions
from itemlab.responses.responses import Responses
from itemlab.tables.files import Origin, split_sheet, unreadable_file_error

RUNNING = ".running"  # a file in the run's folder for as long as the tests are wanted
_quietly = partial(listening, lambda _: None)  # the progress of tests that run side by side would be a jumble
PASSED_ON = ("dropped_for_drift", "items_in_no_category", "several_forms_fit")  # the overview repeats these findings
_STUDIES = ("dif", "mastery", "alignment", "agreement", "review")


@dataclass
class Outcome:
    """What became of a test. `calibration` is its bank for next year, as a path within the run's folder."""

    status: Literal["done", "waiting", "refused"] = "done"
    steps: list[str] = field(default_factory=list)
    calibration: str | None = None
    doubts: list[Doubt] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    figures: dict[str, float | None] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)
    earlier_scores: Path | None = None  # the folder of the cohort that `figures` compares this one with


def run_test(test: PlannedTest, *, folder: Path, jobs: int) -> Outcome:
    """Write the test's folder within that of the run."""
    return _Sequence(test, folder / test.name, jobs).run()


def _advice_on_drops(link: dict[str, Any]) -> Iterator[Finding]:
    """To accept a link does not say why an anchor moved, so it leaves that drift in the error."""
    if any(finding.code == "error_counts_drift" for finding in link["findings"]):
        yield Finding(
            "error_counts_drift",
            f"The linking error of {link['linking_error']:.3f} still counts the dropped anchors. If you know why they "
            f"moved, list them as drop in the test's link table: it is then {link['linking_error_without_drops']:.3f}.",
        )


class _HeldBack(Exception):
    """Raised with the doubts that no decision covers."""


class _Sequence:
    def __init__(self, test: PlannedTest, folder: Path, jobs: int) -> None:
        self.test, self.folder, self.jobs = test, folder, jobs
        self.outcome, self.step = Outcome(), "read"
        self.items: Path | None = None  # the item map, after any decisions
        self.stored_rules: dict[str, Any] | None = None  # the bank's, for blanks and codes
        self.given: dict[str, Any] = {"jobs": jobs, "title": test.name}  # with what later steps take from earlier ones
        self.unwritten: dict[str, Output] = {}  # results with persons' scores, until those are known to be wanted
        self.unused = [decision for decision in test.decisions if not decision.amends_map]

    def run(self) -> Outcome:
        outcome = self.outcome
        self._require_running()
        shutil.rmtree(self.folder, ignore_errors=True)  # a cluster runs a lost worker's test again
        try:
            self._run_steps()
            outcome.notes += [decision.unused() for decision in self.unused]
        except _HeldBack as held:
            outcome.status, outcome.doubts = "waiting", list(held.args)
        except InputError as error:
            if error.code == "output_unwritable":
                raise
            outcome.status = "waiting" if self.step == "link" else "refused"
            outcome.doubts = [Doubt.of_refusal(self.step, error)]
        if outcome.status != "done":
            self._withdraw_scores()
        for step, output in self.unwritten.items():
            self._write(output, step)
        return outcome

    def _run_steps(self) -> None:
        self._hash_inputs()
        responses = self._read()
        self._analyze(responses)
        has_scale = self._link(responses) if self.test.bank else self._fit(responses)
        if has_scale or "scale" in self.test.steps:
            self._scale()
        self._score()
        for step in _STUDIES:
            if step in self.test.steps:
                self._study(step)

    def _hash_inputs(self) -> None:
        for role, named in self.test.files.items():
            path = split_sheet(named)[0]
            try:
                files = {role: path} | {f"{role}, {file.name}": file for file in sorted(path.glob("*"))}
                self.outcome.origins |= {
                    name: Origin(file.name, file, digest(file)) for name, file in files.items() if file.is_file()
                }
            except OSError as error:
                raise unreadable_file_error(path, error) from None

    @property
    def _bank_hash(self) -> str | None:
        return self.outcome.origins["bank"].sha256 if self.test.bank else None

    def _read(self) -> Responses:
        """With a bank, its model and its rules for blanks and codes hold, unless the file says otherwise."""
        announce(f"{self.test.name}: reading")
        reading: dict[str, Any] = self.test.reading | self._amended_items()
        if self.test.bank:
            bank = read_calibration(self.test.bank)
            self.stored_rules = bank.saved.scoring.to_json()
            if "model" not in self.test.for_all_steps:
                self.given["model"] = bank.model.name
        with _quietly():
            responses = self.given["responses"] = ReadingOptions(**reading).read(self.stored_rules)
        self.items = reading.get("items")
        self.outcome.origins |= {  # a control file names further files; an amended map is not an input
            role: origin
            for role, origin in responses.origins.items()
            if reading.get(role) == self.test.reading.get(role)
        }
        return responses

    def _amended_items(self) -> dict[str, Path]:
        """The map that decisions make is written out, so that any command can be repeated with it."""
        reading = self.test.reading
        if not (decisions := [decision for decision in self.test.decisions if decision.amends_map]):
            return {}
        if "items" not in reading:
            raise InvalidOption(
                "A decision to rekey, credit or exclude amends the item map. Give this test one, as items."
            )
        item_map = read_item_map(
            reading["items"], reading.get("testlet_column"), ignore_testlets="testlet_pattern" in reading
        )
        table, notes = amended_map(item_map, decisions)
        self.outcome.notes += notes
        summary = record("run", {"items": item_map.origin}, [], {}, [])
        write_folder(self.folder / ITEM_MAP, {"items.csv": lambda path: write_csv(table, path)}, summary, Inputs())
        return {"items": self.folder / ITEM_MAP / "items.csv"}

    def _analyze(self, responses: Responses) -> None:
        analysis = self._call("analyze")
        self.unwritten["analyze"] = analysis._output()
        self._record(analysis.summary, "n_persons", "reliability")
        doubts, notes = key_doubts(analysis.key_checks, responses, self._bank_hash)
        self.outcome.notes += notes
        self._hold_for([*self._total_doubts(responses), *doubts])

    def _total_doubts(self, responses: Responses) -> list[Doubt]:
        """A decision on an item is meant to depart from the platform, so totals are compared under the map as given."""
        as_given, platform = ReadingOptions(**self.test.reading), None
        with suppress(InputError):  # a file whose header cannot be found without its item map is no export
            platform = None if responses.run else platform_of(self.test.reading["responses"], as_given.layout())
        if platform is None:
            return []
        if self.items != as_given.items:
            with _quietly(), suppress(InputError):  # the decision may be what makes the responses readable
                responses = as_given.read(self.stored_rules)
        return total_doubts(platform, responses)

    def _fit(self, responses: Responses) -> bool:
        """Field-test items are calibrated by this step and by `_link`, with the operational ones held fixed."""
        fit = self._call("fit")
        if not getattr(fit, "finished", True):  # the sampler returns its draws so far
            raise KeyboardInterrupt
        self.unwritten["fit"] = fit._output()
        self._hold_for(fit_doubts(fit, responses))
        self._write(self.unwritten.pop("fit"))
        self._use_calibration()
        return False

    def _link(self, responses: Responses) -> bool:
        """Return whether the bank has a reported scale."""
        link = self._call("link", calibration=self.test.bank)
        self._write(link)
        self._record(link.summary, "n_anchors", "linking_error")
        self._pass_on(link.summary)
        self.outcome.notes += _advice_on_drops(link.summary)
        self._hold_for(link_doubts(link, responses, self._bank_hash))
        self._use_calibration()
        if n_forms := len(responses.forms.names):  # a link puts this cohort's forms after the bank's earlier ones
            self.given["forms"] = [form["form"] for form in link.calibration["forms"][-n_forms:]]
        return bool(link.calibration.get("scaling"))

    def _scale(self) -> None:
        former, scale = read_calibration(self.given["calibration"]).scaling, self._call("scale")
        self._write(scale)
        self._use_calibration()
        if former and former != scale._bank.scaling:
            sentence = (
                "The file changes the bank's reported scale, so scores or levels may not compare with last year's."
            )
            self.outcome.notes.append(Finding("scale_changed", sentence))

    def _score(self) -> None:
        scores = self._call("score")
        self._write(scores)
        self._record(scores.summary, "mean", "sd")
        self._pass_on(scores.summary)
        outcome, earlier = self.outcome, self.test.bank and EarlierCohort.scored_by(self.test.bank)
        if earlier and (change := earlier.change(scores.summary, outcome.figures.get("linking_error"))):
            outcome.figures |= change
            outcome.earlier_scores, summary = earlier.folder, earlier.folder / MANIFEST
            outcome.origins["earlier scores"] = Origin(MANIFEST, summary, digest(summary))

    def _study(self, step: str) -> None:
        given = {"items": self.items, "dif": self.folder / "dif"} if step == "review" else {}
        study = self._call(step, **given)
        self._write(study)
        revisions = [finding.fields for finding in study.summary["findings"] if finding.code == "map_revised"]
        if items := [item for revision in revisions for item in (*revision["rekeyed"], *revision["excluded"])]:
            sentence = f"The reviewers' decisions on {listing(items)} are not applied in these scores."
            self.outcome.notes.append(Finding("review_not_applied", sentence, items=items))

    def _call(self, step: str, **given: Any) -> Any:
        self._require_running()
        self.step = step
        announce(f"{self.test.name}: {step}")
        with _quietly():
            result = getattr(itemlab, STEPS[step].info.function_name)(**self.test.options(step, **self.given | given))
        self.outcome.steps.append(step)
        return result

    def _write(self, result: Result | Output, step: str | None = None) -> None:
        self._require_running()
        with _quietly():
            result.write(self.folder / (step or self.step))

    def _use_calibration(self) -> None:
        self.given["calibration"] = self.folder / self.step / CALIBRATION
        self.outcome.calibration = f"{self.test.name}/{self.step}/{CALIBRATION}"

    def _record(self, summary: dict[str, Any], *names: str) -> None:
        if not too_few_to_report(summary):
            self.outcome.figures |= {name: summary[name] for name in names}

    def _pass_on(self, summary: dict[str, Any]) -> None:
        self.outcome.notes += [finding for finding in summary["findings"] if finding.code in PASSED_ON]

    def _hold_for(self, doubts: list[Doubt]) -> None:
        waiting, used = undecided(doubts, self.test.decisions)
        self.outcome.notes += [finding for findings in used.values() for finding in findings]
        self.unused = [decision for decision in self.unused if decision not in used]
        if waiting:
            raise _HeldBack(*waiting)

    def _withdraw_scores(self) -> None:
        """Keep only the evidence for a decision: the analysis and the step in doubt, with no person's result."""
        outcome = self.outcome
        kept = ("analyze", self.step) if outcome.status == "waiting" else ("analyze",)
        for step in set(outcome.steps).difference(kept):
            shutil.rmtree(self.folder / step, ignore_errors=True)
        outcome.steps, outcome.calibration = [step for step in outcome.steps if step in kept], None
        outcome.figures |= dict.fromkeys(("mean", "sd", "earlier_mean", "change", "change_se"))
        self.unwritten = {
            step: replace(output, tables={name: rows for name, rows in output.tables.items() if "person" not in rows})
            for step, output in self.unwritten.items()
            if step in kept
        }

    def _require_running(self) -> None:
        """This also ends a test in another thread or process once the run has been interrupted."""
        if not (self.folder.parent / RUNNING).exists():
            raise Unavailable(
                f"A worker cannot see {self.folder.parent.parent}. Every machine must reach the project's files and "
                "the output folder under the same paths."
            )
